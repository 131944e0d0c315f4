"""The versions that are no longer bundled. Users' files hold their fingerprints, and git holds their folders."""

COMMIT = "3050e5d"
RETIRED = {
    "base@1": "7841849a2067ae76",
    "base@2": "439f3937228c1f8f",
    "large@1": "cbd3c64159847810",
    "large@2": "303f4477efe70c31",
}


def git_command(version: str) -> str:
    """The shell command that writes a version's folder. Version 2 is its own model.json on version 1's weights."""
    parts = dict.fromkeys([version.replace("@2", "@1"), version])
    return " && ".join(f"git archive --prefix={version}/ {COMMIT}:model/bundled/{part} | tar xf -" for part in parts)


def how_to_get(version: str) -> str:
    return (
        f"{version} is no longer bundled. In a clone of Schema Head, run `{git_command(version)}`, "
        f"and give the new folder {version} as --model."
    )
