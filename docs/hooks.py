"""An MkDocs hook that lays the manual out as the repository is laid out.

The README is then the home page, and the same relative links work in the manual and in a checkout.
"""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLISHED = ["*.md", "LICENSE", "docs/**/*.md", "docs/images/*", "examples/**/*.*"]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme_files = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT) for pattern in PUBLISHED for path in ROOT.glob(pattern)]
    our_files = [
        File(path.as_posix(), str(ROOT), config.site_dir, config.use_directory_urls)
        for path in sorted(paths)
    ]
    return Files([*our_files, *theme_files])
