"""The mapping from a file's values to categories, stored so that later files are coded alike."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Coding:
    """A JSON-serializable coding. Values are normalized: "1" for 1.0, and "yes" for YES."""

    categories: dict[str, dict[str, int]]  # by item: value -> category
    key: dict[str, str] = field(default_factory=dict)  # by item: the correct choice
    # By item: each value of the file's scale that was not observed -> the nearest category.
    nearest: dict[str, dict[str, int]] = field(default_factory=dict)
    points: dict[str, list[float]] = field(default_factory=dict)  # by item, for each category
    item_labels: dict[str, list[str]] = field(default_factory=dict)  # same shape as `points`
    labels: list[str] = field(default_factory=list)  # the whole file's scale
    reverse: list[str] = field(default_factory=list)  # already applied in `categories`
    missing: list[str] = field(default_factory=list)
    omitted: str = "missing"
    layout: dict[str, str] = field(default_factory=dict)  # input option -> the column's name

    def get_scale_categories(self, item: str) -> dict[str, int]:
        """Return value -> category for every value that `item` can take."""
        return self.nearest.get(item, {}) | self.categories[item]
