"""Verdicts as a JUnit file. Only a pass is green: inconclusive and undelivered are errors, not skips."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from flipwise.analysis.compare import Comparison, Comparisons
from flipwise.core.errors import Exit, FlipwiseError
from flipwise.report.blocks import one_line
from flipwise.report.terminal import to_text
from flipwise.report.words.registry import blocks_for


def to_junit(result: Comparison | Comparisons | FlipwiseError) -> str:
    results = result.candidates if isinstance(result, Comparisons) else [result]
    tags = [{Exit.OK: "system-out", Exit.FAIL: "failure"}.get(one.exit_code, "error") for one in results]
    root = Element("testsuites")
    counts = {"tests": len(results), "failures": tags.count("failure"), "errors": tags.count("error"), "skipped": 0}
    suite = SubElement(root, "testsuite", {"name": "flipwise", **{name: str(count) for name, count in counts.items()}})
    for one, tag in zip(results, tags, strict=True):
        name = "verdict"
        if isinstance(one, Comparison):
            name = f"{one.task} against {one.runs[0].name}" + (f": {one.runs[1].name}" if len(results) > 1 else "")
        case = SubElement(suite, "testcase", classname="flipwise", name=one_line(name))
        _, word, text = map(str, blocks_for(one)[0])
        attributes = {} if tag == "system-out" else {"type": word.lower(), "message": one_line(f"{word}: {text}")}
        SubElement(case, tag, attributes).text = to_text(one)
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode") + "\n"
