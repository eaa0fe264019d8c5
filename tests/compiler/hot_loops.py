"""Summarises the innermost loops of an assembly listing that hold many multiply-adds, for FileCheck."""

import re
import sys
from collections import Counter
from collections.abc import Iterator

MIN_MULTIPLY_ADDS = 8
COUNTED = "v|prefetch|prfm|fmla|sdot|fcvtl|ld1r|dup|mov v"


def innermost_loops(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each loop that holds no other but for prefetching, with the name of its function."""
    function, starts, code, jumps_back = "", dict[str, int](), list[str](), list[tuple[range, str]]()
    for line in lines:
        if match := re.match(r"(\S+):", line):
            starts[match[1]] = len(code)
            function = function if match[1].startswith(".") else match[1]
        elif words := re.split(r"# |//", line)[0].split():
            code.append(" ".join(words))
            if re.match(r"j|b\.|[ct]bn?z", words[0]) and words[-1] in starts:
                jumps_back.append((range(starts[words[-1]], len(code)), function))
    # A loop's exit may jump back too, but further than the loop itself does.
    taken: set[int] = set()
    for span, function in sorted(jumps_back, key=lambda jump: len(jump[0])):
        body = code[span.start : span.stop]
        kinds = {found[0] for each in body if (found := re.match(COUNTED, each))}
        if taken.isdisjoint(span) and kinds not in ({"prefetch"}, {"prfm"}):
            taken.update(span)
            yield function, body


def describe(instruction: str) -> str:
    name = re.sub(r"(132|213|231)", "", instruction.split()[0])
    if instruction.endswith("]") and name in ("fmla", "sdot"):
        return f"{name}.lane"
    register = re.search(r"%([xyz]mm)\d+$", instruction)
    return f"{name}.{register[1]}" if register else name


def main() -> None:
    for function, body in innermost_loops(sys.stdin.readlines()):
        if (
            sum(bool(re.search("fmadd|pmadd|pdpbusd|dpbf16|fmla|sdot", instruction)) for instruction in body)
            < MIN_MULTIPLY_ADDS
        ):
            continue
        counts = Counter(describe(instruction) for instruction in body if re.match(COUNTED, instruction))
        spills = sum("(%rsp" in instruction or "[sp" in instruction for instruction in body)
        summary = " ".join(f"{name}={count}" for name, count in sorted(counts.items()))
        stores = sum(bool(re.match(r"vmov\w+ %[xyz]mm\d+, .*\)$", instruction)) for instruction in body)
        print(
            f"{function}: spills={spills} {summary}" + (f" stores={stores}" if "--stores" in sys.argv else "")
        )


if __name__ == "__main__":
    main()
