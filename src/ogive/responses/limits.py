"""Size limits for input data."""

from ogive.errors import UserError, format_list

MAX_PERSON_COUNT = 250_000
MAX_ITEM_COUNT = 500
MAX_CELL_COUNT = 25_000_000
MAX_CATEGORY_COUNT = 12
MAX_FILE_CELL_COUNT = 100_000_000  # a long file has several cells per response
MAX_FILE_BYTES = 600_000_000
MAX_TIME_COUNT = 4  # of the two-tier model
MAX_TWO_TIER_ITEMS = 100
MAX_TWO_TIER_TERMS = 200_000_000  # patterns x nodes, at about 50 bytes each


def check_category_limit(oversized_items: list[str]) -> None:
    """Raise if `oversized_items`, the names of items with too many codes, is not empty."""
    if oversized_items:
        raise UserError(
            f"The scale of {format_list(map(repr, oversized_items))} exceeds the limit of "
            f"{MAX_CATEGORY_COUNT} categories. Recode it to fewer, or give --dichotomize CODE if "
            "all items share it. Exclude a column that is not an item with --ignore."
        )


def check_file_cell_count(cell_count: int) -> None:
    if cell_count > MAX_FILE_CELL_COUNT:
        raise UserError(
            f"The table exceeds the limit of {MAX_FILE_CELL_COUNT:,} cells: it has at least "
            f"{cell_count:,}. Use a subset."
        )


def check_size(person_count: int, item_count: int) -> None:
    cell_count = person_count * item_count
    if (
        person_count > MAX_PERSON_COUNT
        or item_count > MAX_ITEM_COUNT
        or cell_count > MAX_CELL_COUNT
    ):
        raise UserError(
            f"{person_count:,} people by {item_count:,} items exceeds the limit of "
            f"{MAX_PERSON_COUNT:,} people, {MAX_ITEM_COUNT} items and {MAX_CELL_COUNT:,} "
            "responses. Use a subset."
        )
