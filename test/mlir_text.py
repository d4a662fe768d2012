"""Comparing MLIR text up to value names, block names and white space."""

import re

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|//[^\n]*|[%^][\w$.-]+(?:#\d+|:\d+(?=\s*[=,]))?|[\w$.]+|\S')


def tokens(text):
    """Names become numbers in order of first use. A name ends with the region that defines it."""
    result, scopes, blocks, count = [], [{}], [{}], 0
    found = [token for token in _TOKEN.findall(text) if not token.startswith("//")]
    for index, token in enumerate(found):
        if token == "{":
            scopes.append({})
            blocks.append({})
        elif token == "}":
            scopes.pop()
            blocks.pop()
        if token[0] == "^":
            result.append(f"^{blocks[-1].setdefault(token, len(blocks[-1]))}")
        elif token[0] == "%":
            name, mark, number = re.fullmatch(r"([^#:]+)([#:]?)(\d*)", token).groups()
            known = next((scope[name] for scope in reversed(scopes) if name in scope), None)
            if known is None or _defines(found, index):
                known = scopes[-1][name] = count
                count += int(number) if mark == ":" else 1
            if mark == ":":
                result += " , ".join(f"%{known + i}" for i in range(int(number))).split()
            else:
                result.append(f"%{known + int(number or 0)}")
        else:
            result.append(token)
    return result


def _defines(found, index):
    end = index + 1
    while found[end : end + 1] == [","] and found[end + 1][0] == "%":
        end += 2
    if found[end : end + 1] == ["="]:
        return True
    if found[index + 1 : index + 2] != [":"]:
        return False
    # An argument, if the parenthesis around it follows a block label or opens a signature.
    start, depth = index, 0
    while start and (depth or found[start] != "("):
        depth += (found[start] == ")") - (found[start] == "(")
        if found[start] in "{}" and not depth:
            return False
        start -= 1
    owner = found[start - 3] if found[start - 2] == "@" else found[start - 1]
    return owner[0] == "^" or owner.endswith(("runtime_sequence", "bd_chain", "func", "private"))
