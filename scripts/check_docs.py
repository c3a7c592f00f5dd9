"""Checks the docs' relative links, and docs/troubleshooting.md against the reasons in the source.

It also checks that the naming service knows each annotation that the source has.

`make lint` runs it. Reasons pass through too many helpers to be found by the call that takes them.
So every CamelCase string in the source counts as one, unless it is known to be something else: a
new reason cannot be missed, and a new word of another sort has to be listed here.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parent.parent
PAGE = "docs/troubleshooting.md"
SOURCES = ["gateway", "services", "lib"]
# It knows nothing of Lockstep, and so gives no reason.
TEMPLATE_ENGINE = ROOT / "lib/jinja"

# Reasons that reach no condition, status or Event.
NOT_IN_STATUS = {
    "BatchTooLarge",  # The gateway's batches are smaller, and so is a ManifestSet.
    "FieldConflict",  # Only the CLI: a ManifestSet forces conflicts.
    "InvalidLimit",  # Only gRPC callers: the CRDs refuse a negative limit.
    "NeverPruned",  # Only `lockstep delete -f`.
    "NotReady",  # Only `lockstep apply --wait`.
    "Overloaded",  # Only gRPC callers: the gateway reports it as ServiceUnavailable.
    "Superseded",  # Ends an inventory stream that has been replaced.
    "UnstableContent",  # Only the CLI without a set.
}

MARK_NAMES = "services/naming/mark_names.cc"
NOT_ANNOTATIONS = {"api-error", "finalizer", "reason", "record"}

# Reasons that the source puts together, by the expression that does so.
COMPOSED = {'resource.kind + "NotFound"': ["SecretNotFound", "ConfigMapNotFound"]}

WORD = r'"[A-Z]+[a-z][A-Za-z0-9]*"'

# Places where a word is not being given as a reason.
OTHER_USES = re.compile(
    "|".join(
        [
            rf"[=!]= {WORD}",  # A comparison.
            rf"\b(?:FindCondition|IsTrue|HasCause)\([^\"]*{WORD}",  # A lookup.
            rf'v1", {WORD}',  # A kind, after its apiVersion.
            rf'\{{"[a-z]\w*", {WORD}\}}',  # A JSON field's value.
            rf"\{{{WORD}, (?:\d|k[A-Z])",  # The key of a table.
            r"\bIsOneOf\(text, \{[^}]*\}",  # YAML's spellings.
        ]
    )
)

# Words of Kubernetes, HTTP and the CRDs that those places do not cover.
OTHER_WORDS = {
    *("Reconciling", "Stalled", "Normal", "Warning", "Restarting"),
    *("Secret", "ConfigMap", "List", "Opaque", "AMQPUser"),
    *("Namespace", "ServiceAccount", "Role", "ClusterRole", "Binding", "ResourceQuota"),
    *("LimitRange", "PriorityClass", "RuntimeClass", "CustomResourceDefinition"),
    *("Complete", "Failed", "Exists", "PersistentVolumeClaim"),
    *("All", "Background", "Foreground", "Orphan", "Never", "NoExecute", "NoSchedule"),
    *("True", "False", "Accept", "Authorization", "Removal", "Update", "Eviction"),
    *("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
}

# Literals come first, so that a `//` inside one starts no comment.
TOKEN = re.compile(
    r"""(R"(\w*)\(.*?\)\2"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.DOTALL
)


def source_reasons() -> dict[str, Path]:
    """Each reason, with a file that gives it."""
    reasons: dict[str, Path] = {}
    for path in sorted(p for folder in SOURCES for p in (ROOT / folder).rglob("*")):
        if path.suffix not in (".cc", ".h") or path.parent == TEMPLATE_ENGINE:
            continue
        code = " ".join(TOKEN.sub(lambda token: token[1] or "", path.read_text()).split())
        words = [word.strip('"') for word in re.findall(WORD, OTHER_USES.sub("", code))]
        words += [word for text, made in COMPOSED.items() if text in code for word in made]
        for word in set(words) - OTHER_WORDS:
            reasons.setdefault(word, path.relative_to(ROOT))
    return reasons


def check_reasons() -> Iterator[str]:
    source = source_reasons()
    text = (ROOT / PAGE).read_text()
    cells = re.findall(r"^\|([^|]*)\|", text, re.MULTILINE)
    listed = {reason for cell in cells for reason in re.findall(r"`([^`]+)`", cell)}
    for reason in sorted(listed - source.keys()):
        yield f"{PAGE}: no source file gives the reason {reason}"
    for reason in sorted(source.keys() - listed - NOT_IN_STATUS):
        yield (
            f"{source[reason]}: {reason} has no row in {PAGE}; add one, or list it in "
            "NOT_IN_STATUS or OTHER_WORDS in scripts/check_docs.py"
        )
    for reason in sorted(NOT_IN_STATUS - (source.keys() - listed)):
        yield f"scripts/check_docs.py: {reason} is gone or documented; take it out of NOT_IN_STATUS"


def check_mark_names() -> Iterator[str]:
    """A manifest with an annotation that MARK_NAMES lacks is refused, even if Lockstep set it."""
    known = set(re.findall(r'"([a-z-]+)"', (ROOT / MARK_NAMES).read_text())) | NOT_ANNOTATIONS
    for path in sorted(p for folder in SOURCES for p in (ROOT / folder).rglob("*.[ch]*")):
        for name in sorted(set(re.findall(r'"lockstep\.dev/([a-z-]+)"', path.read_text())) - known):
            yield f"{path.relative_to(ROOT)}: add lockstep.dev/{name} to {MARK_NAMES}"


def prose(page: Path) -> str:
    """The page with its fenced code blanked, so that lines keep their numbers."""
    return re.sub(
        r"^ *```.*?^ *```",
        lambda block: "\n" * block[0].count("\n"),
        page.read_text(),
        flags=re.MULTILINE | re.DOTALL,
    )


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ +(.*?) *$", prose(page), re.MULTILINE)
    texts = (re.sub(r"\]\([^)]*\)", "", heading).lower() for heading in headings)
    slugs = Counter(re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in texts)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def check_links() -> Iterator[str]:
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        for number, line in enumerate(prose(page).splitlines(), 1):
            text = re.sub(r"`[^`]*`", "", line)
            for link in re.findall(r"(?:\]\(|^\[[^]]+\]: +)([^)\s]+)", text):
                if re.match(r"[a-z]+:", link):
                    continue
                file, _, anchor = unquote(link).partition("#")
                target = page.parent / file if file else page
                where = f"{page.relative_to(ROOT)}:{number}"
                if not target.exists():
                    yield f"{where}: {link} leads to no file"
                elif anchor and target.suffix == ".md" and anchor not in anchors(target):
                    yield f"{where}: {link} leads to no heading"


def main() -> int:
    problems = [*check_reasons(), *check_mark_names(), *check_links()]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
