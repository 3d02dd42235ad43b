"""The sizes past which input is refused at once, before it can fill memory or a disk. docs/corpus.md lists them."""

LONGEST_TEXT = 5_000_000  # characters in one cell or conversation, which is over a million tokens
LONGEST_LINE = 25_000_000  # bytes in a line of CSV or JSON Lines, or in a row of Parquet
MOST_COLUMNS = 20_000
LARGEST_JSON_FILE = 250_000_000  # bytes, since such a file is read whole
LARGEST_WORKBOOK = 400_000_000  # bytes once unzipped, for the same reason
# A workbook's sheets may span this many cells, or this many for each one that holds a value if that is more.
ALWAYS_SPANNED = 5_000_000
MOST_SPANNED_PER_VALUE = 4
# A gzipped file or a group of Parquet's rows may grow to this many bytes, or by this factor if that is more.
# Text grows about fivefold.
ALWAYS_UNZIPPED = 250_000_000
MOST_GROWTH = 100
