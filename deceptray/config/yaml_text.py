"""YAML as settings need it: scalars stay text, and no document can take long to read."""

from typing import Any

import yaml

DEEPEST_NESTING = 100  # levels of lists and mappings
MOST_CONFIG_VALUES = 100_000  # once the aliases are written out
NULLS = ("null", "Null", "NULL", "~", "")


def load_yaml(text: str) -> Any:
    """Raises yaml's own errors."""
    return yaml.load(text, _TextLoader)


class _TextLoader(yaml.BaseLoader):
    """Scalars stay text for the schema to type, so that `007`, `no` and `${x}` mean what they say."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._values = 0  # so far, with each alias written out
        self._values_in: dict[int, int] = {}  # by the id of a node

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth > DEEPEST_NESTING:
            raise self._error(f"lists or mappings are nested past the limit of {DEEPEST_NESTING} levels")
        before = self._values
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._values += self._values_in.get(id(node), 1)  # an alias gives a node that has been counted before
        self._values_in.setdefault(id(node), self._values - before)
        if self._values > MOST_CONFIG_VALUES:
            raise self._error(f"with its aliases written out, it is past the limit of {MOST_CONFIG_VALUES:,} values")
        return node

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in NULLS else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key should be a plain name", problem_mark=key.start_mark)
            if key.value.lower() in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            seen.add(key.value.lower())
        return super().construct_mapping(node, deep)

    def _error(self, problem: str) -> yaml.MarkedYAMLError:
        return yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
