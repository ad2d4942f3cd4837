from ptree.arrays import Array

def parse_plain(
    text: str, separator: bytes, kinds: bytes, has_headings: bool = False
) -> int | tuple[Array, Array]: ...
