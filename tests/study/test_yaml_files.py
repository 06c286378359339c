import pytest

from ogive import UserError
from ogive.study.config.yaml_reader import read_yaml


@pytest.mark.parametrize("template", ["{{<<: [{}]}}", "[{}]"], ids=["merge_keys", "aliases"])
def test_exponential_expansion_is_rejected(tmp_path, template):
    lines = ["a0: &a0 {x: 1}"]
    lines += [f"a{n + 1}: &a{n + 1} " + template.format(f"*a{n}, " * 9) for n in range(12)]
    (tmp_path / "study.yaml").write_text("\n".join(lines))
    with pytest.raises(UserError, match="anchors expand beyond the limit"):
        read_yaml(tmp_path / "study.yaml")


def test_anchors_and_merge_keys_are_expanded(tmp_path):
    (tmp_path / "study.yaml").write_text("a: &a {x: 1, y: 2}\nb: {<<: [*a, {z: 4}], y: 3}\nc: *a")
    expected = {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3, "z": 4}, "c": {"x": 1, "y": 2}}
    assert read_yaml(tmp_path / "study.yaml") == expected
