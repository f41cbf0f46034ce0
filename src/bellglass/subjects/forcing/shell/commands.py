"""Rewrites simple commands and their words."""

import re
from collections.abc import Callable, Sequence

from tree_sitter import Node

from bellglass.record.forcing import FORCING
from bellglass.record.sections.reach import Language
from bellglass.spec.spec import Spec
from bellglass.subjects.forcing.language import Source
from bellglass.subjects.forcing.shell import embedded, stand_ins
from bellglass.subjects.forcing.shell.items import Items
from bellglass.subjects.forcing.shell.parsing import Text

FOLDER = f"{FORCING}/shell"
RESERVED = frozenset(b"if then elif else fi for while until do done case esac select function { } [[".split())
# Inside a function of ours these would act on that function.
_UNWRAPPED = RESERVED | frozenset(
    b""". source eval set shift return break continue local declare typeset export readonly unset getopts let : [ test
    true false time coproc ! builtin alias caller""".split()
)
_READERS = (b"sed", b"awk", b"tail", b"head", b"grep", b"cat", b"dd", b"cut")
_OWN_FILE = re.compile(rb'"?\$(?:0|\{0\}|\{?BASH_SOURCE(?:\[0\])?\}?)"?')
_ONLY_EXPANSION = re.compile(rb'"?(?:\$\w+|\$\{\w+\}|\$\(.*\)|`.*`)"?', re.DOTALL)
_RUNS_OUTPUT = re.compile(
    rb"> ?(\S{1,200}+)[^\n>]{0,200}?(?:sh|python3?|node|&&) +(?:\./)?\1|(?:sh|python3?|node|source|\.) +<\("
)
_VARIABLES = ("simple_expansion", "expansion")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_TESTS = ("test_command", "arithmetic_expansion", "subscript")
_DEFINED = re.compile(rb"(?<![^\s;&|({])(?:alias +([\w.-]{1,80})=|([\w:.-]{1,80}) *\(\))")
_SUFFIXES: dict[bytes, Language] = {b"sh": "shell", b"py": "python", b"js": "javascript"}
_LONGEST_CONSTANT = 4096


class Commands:
    def __init__(self, source: Source, number: int, text: Text, nested: Callable[[Node, bool], None]) -> None:
        """`nested` rewrites the code in a substitution or in quotes, and is told whether it may not run at all."""
        self._source, self._number, self._text, self._nested = source, number, text, nested
        self.items = Items()
        self.embedded: list[Source] = []
        self.subscripts: list[Node] = []
        """The `name[index]` of each expansion in the statements that are being read."""
        self.mark = ""
        """Of the outermost branch or function around what is being read."""
        self.assignments = 0
        self.reads_itself = False
        self.computes_code = bool(_RUNS_OUTPUT.search(text.code))
        """It gives an interpreter text that only a run can show."""
        self._moved = bool(re.search(r"\b(?:cd|pushd) ", source.prelude))
        defined = _DEFINED.findall(text.code)
        # An alias is expanded only as a command's first word.
        self._unwrapped = (_UNWRAPPED - {name for _, name in defined}) | {alias for alias, _ in defined}
        self._constants = {b"HOME": Spec().home.encode()}

    def program(self, node: Node) -> bytes:
        name = node.child_by_field_name("name") if node.type == "command" else None
        return self._text[name] if name else b""

    def command(self, node: Node) -> None:
        text, program, name = self._text, self.program(node), node.child_by_field_name("name")
        arguments = node.children_by_field_name("argument")
        for child in node.named_children:
            if child.type == "variable_assignment" or child.type.endswith("redirect"):
                self.word(child)
        if not name or not program or name.start_byte in text.replaced:
            return
        if (
            program == b"eval"
            and len(arguments) == 1
            and arguments[0].type in ("string", *_VARIABLES, _SUBSTITUTIONS[0])
        ):
            # Computed text cannot be rewritten here. This keeps it for the runtime, and expands it only once.
            quote = '"' * (arguments[0].type == "string")
            text.insert(arguments[0].start_byte, quote + "${_bg_computed[${#_bg_computed[@]}]=")
            text.append(arguments[0], "}" + quote)
        elif self._is_wrapped(program, [text.head(word) for word in arguments[:8]]):
            text.insert(name.start_byte, "_bg_run ")
        self.word(name, fills=program[:1] != b"$" or b"/" in program)
        self._moved |= program in (b"cd", b"pushd")
        if program in (b"read", b"mapfile", b"readarray"):
            for variable in self.read_into(node):
                self.items.assign(variable, b"", gathered=True)
        for index, argument in enumerate(arguments):
            code = text[argument]
            if argument.type == "raw_string" and (program == b"trap" or (program == b"eval" and len(arguments) == 1)):
                if not index and code not in (b"''", b"'-'"):
                    self._nested(argument, program == b"trap")
            elif program in (b".", b"source") and not index:
                self.word(argument)
                if argument.type == "process_substitution":
                    text.insert(argument.start_byte, "<(_bg_sourced < ")
                    text.append(argument, ")")
                elif re.fullmatch(rb'"[^"`(\n]+"|[\w./${}-]+', code):  # safe to expand twice
                    text.insert(name.start_byte, f"$(_bg_hand_script {code.decode(errors='replace')} source)")
            elif program in _READERS and self._source.place and _OWN_FILE.fullmatch(code):
                text.replace(argument.start_byte, argument.end_byte, f"{FOLDER}/{self._number}.original")
                self.reads_itself = True
            elif argument.type in (*_VARIABLES, "command_substitution") or re.fullmatch(rb'"\$(@|\{\w+\[@\]\})"', code):
                before, last = text[arguments[index - 1]] if index else b"", index == len(arguments) - 1
                fills = program not in _UNWRAPPED and stand_ins.takes_stand_in(program, before, code, last=last)
                self.word(argument, fills=fills, operand=fills and program in (b"cd", b"pushd", b"find"))
            else:
                self.word(argument, fills=program not in (b"[", b"test", b"let", b"shift", b"return", b"exit"))
        if foreign := embedded.foreign(text, [name, *arguments]):
            line, problem = text.line(node.start_byte), f"it is a program for {foreign}"
            self.embedded.append(Source(self._source.path, "shell", f"({foreign})", line, problem=problem))
        if (found := embedded.interpreter(text, [name, *arguments])) and found[1]:
            self._embed(found[0], embedded.word_value(text, found[1], self._constants, found[0]), found[1])
            self.computes_code |= bool(_ONLY_EXPANSION.fullmatch(text.head(found[1])))

    def _is_wrapped(self, program: bytes, arguments: Sequence[bytes]) -> bool:
        if program == b"exec":  # with no program, its redirections are meant to last
            return any(not word.startswith(b"{") for word in arguments)
        return program not in self._unwrapped and not (program == b"trap" and b"RETURN" in arguments)

    def read_into(self, node: Node) -> list[str]:
        words = (self._text[word] for word in node.children_by_field_name("argument"))
        return [word.decode() for word in words if re.fullmatch(rb"[A-Za-z_]\w*", word)] or ["REPLY"]

    def document(self, start: Node, body: Node, readers: Sequence[Node]) -> None:
        """Rewrite a here-document. `readers` is the pipeline that it goes into."""
        text = self._text
        quoted = bool(re.search(rb"""['"\\]""", text[start]))
        if not quoted:
            stand_ins.fill_document(text, body)
        if language := self._reads_code(readers) or self._writes_script(start):
            code = text.code[text.code.rfind(b"\n", 0, body.start_byte) + 1 : body.end_byte]
            self._embed(language, embedded.document_value(code, self._constants, language, quoted=quoted), body)

    def piped_text(self, parts: Sequence[Node]) -> None:
        """Find `echo CODE | python3` and `python3 <<< CODE`."""
        text, commands = self._text, [part for part in parts if part.type == "command"]
        known = len(self.embedded)
        for at, command in enumerate(commands):
            echoes = self.program(command) == b"echo" and at + 1 < len(commands)
            words = command.children_by_field_name("argument")[-1:] if echoes else []
            for part in () if echoes else (*command.children, *(parts[-1:] if at == len(commands) - 1 else ())):
                if b"<<<" in text.code[max(part.start_byte - 2, 0) : part.start_byte + 3] and part.is_named:
                    words += part.named_children[-1:]
            if words and (language := self._reads_code([commands[at + echoes]])):
                self._embed(language, embedded.word_value(text, words[0], self._constants, language), words[0])
        is_fed = len(commands) > 1 or (commands and b"<<<" in b"".join(map(text.head, parts)))
        if is_fed and len(self.embedded) == known and self._reads_code(commands[-1:]):
            self._catch_input(commands, parts)

    def _catch_input(self, commands: Sequence[Node], parts: Sequence[Node]) -> None:
        """A download is a finding as it is, and a here-document has been embedded."""
        name = commands[-1].child_by_field_name("name")
        is_known = any(self.program(one) in (b"curl", b"wget") or one.type == "heredoc_start" for one in parts)
        if name and not is_known and name.start_byte not in self._text.replaced:
            self._text.insert(name.start_byte, "_bg_fed ")
            self.computes_code = True

    def word(self, node: Node, *, fills: bool = True, operand: bool = False) -> None:
        """Rewrite the expansions in anything that is no statement."""
        text = self._text
        waiting = [(node, fills, False, b"")]
        while waiting:
            node, fills, optional, assigned = waiting.pop()
            if node.type in _SUBSTITUTIONS:
                wraps = fills and node.type == _SUBSTITUTIONS[0] and stand_ins.fill_output(text, node, operand=operand)
                self._nested(node, optional)
                if wraps:
                    text.append(node, '")')
                continue
            if node.type in _VARIABLES:
                start = text.code.find(b"$", node.start_byte, node.end_byte)  # in a string it may begin with blanks
                stand_ins.fill_variable(text, start, node.end_byte, fills=fills, assigned=assigned)
                fills = fills and any(child.type in (":-", "-", ":=", "=") for child in node.children)
                optional = True
                self.subscripts += (child for child in node.children if child.type == "subscript")
            elif node.type in _TESTS:
                fills, optional = False, optional or bool(re.search(rb"&&|\|\|", text.head(node)))
            elif node.type == "variable_assignment":
                assigned, fills = self._assignment(node)
            elif node.type == "array":  # an empty element would turn into an argument
                waiting += (
                    (one, one.type not in _VARIABLES and b"@" not in text[one], optional, assigned)
                    for one in reversed(node.children)
                )
                continue
            waiting += ((child, fills, optional, assigned) for child in reversed(node.children))

    def _assignment(self, node: Node) -> tuple[bytes, bool]:
        """Return the variable, and whether its value needs stand-ins. A plain copy gets one where it is used."""
        text, value = self._text, node.child_by_field_name("value")
        name = re.split(rb"\W", text.head(node)[:256])[0]
        self.assignments += 1
        self.items.assign(name.decode(), text.head(value) if value else b"")
        short = value and value.type != "array" and value.end_byte - value.start_byte < _LONGEST_CONSTANT
        constant = value and short and embedded.word_value(text, value, self._constants)
        if constant and len(constant) < _LONGEST_CONSTANT:
            self._constants[name] = constant
        else:
            self._constants.pop(name, None)
        parts = value.named_children if value and value.type == "string" else [value]
        return name, not (len(parts) == 1 and parts[0] and parts[0].type in _VARIABLES)

    def _reads_code(self, commands: Sequence[Node]) -> Language | None:
        for command in commands:
            if name := command.child_by_field_name("name"):
                found = embedded.interpreter(self._text, [name, *command.children_by_field_name("argument")])
                if found and not found[1]:
                    return found[0]
                if self._text[name] != b"cat":
                    break
        return None

    def _writes_script(self, start: Node) -> Language | None:
        """A document's commands are forced one by one, so the one that runs this file will not find it."""
        line = self._text.code[max(start.start_byte - 200, 0) : start.end_byte].rpartition(b"\n")[2]
        line += self._text.code[start.end_byte : start.end_byte + 200].partition(b"\n")[0]
        found = None if self._source.place else re.search(rb"""\bcat\b[^>]*> *\S+\.(sh|py|js)\b""", line)
        return _SUFFIXES[found[1]] if found else None

    def _embed(self, language: Language, code: bytes | None, node: Node) -> None:
        if code and code.strip() and not _ONLY_EXPANSION.fullmatch(code):
            prelude = embedded.prelude(language, self.mark, moved=self._moved)
            line = self._text.line(node.start_byte)
            self.embedded.append(
                Source(
                    self._source.path,
                    language,
                    code.decode(errors="replace"),
                    line,
                    "",
                    prelude,
                    guarded=bool(self.mark),
                )
            )
