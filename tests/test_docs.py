import re
import runpy

from helpers import ROOT

from ogive.study.execution.check import check_study


def test_api_reference_matches_the_docstrings():
    render_page = runpy.run_path(ROOT / "docs/api.py")["render_page"]
    assert render_page() == (ROOT / "docs/api.md").read_text()


def test_plugin_guide_is_a_working_study(tmp_path, capsys):
    text = (ROOT / "docs/extending.md").read_text().partition("## Failures")[0]
    for language, name in (("python", "plugin.py"), ("yaml", "study.yaml")):
        blocks = re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
        (tmp_path / name).write_text("\n".join(blocks))
    assert check_study(str(tmp_path / "study.yaml"))
    output = capsys.readouterr().out
    for name in ("type_i_error", "a_coverage", "hit_rate"):
        assert name in output


def test_readme_config_is_a_working_study(tmp_path):
    (config,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "study.yaml").write_text(config)
    assert check_study(str(tmp_path / "study.yaml"), only="n_persons=250")


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_relative_links_resolve():
    broken_links = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "config/README.md"]:
        for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append((page.name, path, anchor))
    assert broken_links == []
