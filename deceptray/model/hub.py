"""Files from the Hugging Face hub. A hub that is busy or down is never taken to say that a file does not exist."""

from pathlib import Path

from deceptray.errors import InputError, RunError
from deceptray.model.quiet import quiet_hub

# transformers takes any failure to fetch one of these for its absence, and goes on without it.
OPTIONAL_FILES = (
    "tokenizer_config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
)
NOT_SERVED = (401, 403, 404)  # how the hub and its mirrors answer for what they do not have


@quiet_hub()
def hub_file(name: str, file: str, revision: str | None, key: str = "model.name") -> Path | None:
    """A repository's file, or None if there is none. huggingface_hub retries a request that fails for the moment."""
    from huggingface_hub import _CACHED_NO_EXIST, constants, errors, hf_hub_download, try_to_load_from_cache

    try:
        is_commit = revision is not None and len(revision) == 40
        if is_commit and try_to_load_from_cache(name, file, revision=revision) is _CACHED_NO_EXIST:
            return None
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.GatedRepoError:
        raise InputError(
            f"{key}: {name} is gated. Accept its terms at https://huggingface.co/{name}, then set HF_TOKEN."
        ) from None
    except errors.RevisionNotFoundError:
        setting = "model.adapter_revision" if key == "model.adapter" else "model.revision"
        raise InputError(f"{setting}: {name} has no revision {revision}.") from None
    except errors.HFValidationError:  # no repository can have this name
        return None
    except Exception as error:  # those of the hub's client, of its HTTP library and of the disk
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
        if constants.HF_HUB_OFFLINE or status in NOT_SERVED:
            return None
        reason = f"it answered {status}" if status else str(cause or error).partition("\n")[0]
        raise RunError(
            f"{key}: could not get {file} of {name} from the hub: {reason}. Check the connection and run the same "
            "command again. To use only what has been downloaded, set HF_HUB_OFFLINE=1."
        ) from None


def model_file(name: str, file: str, revision: str | None) -> Path | None:
    """A file of the model in a folder or on the hub, if it has that."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    return hub_file(name, file, revision)


def fetch_optional_files(name: str, revision: str | None) -> None:
    """Put them into the cache, where transformers will find them whatever the hub answers then."""
    for file in OPTIONAL_FILES:
        model_file(name, file, revision)
