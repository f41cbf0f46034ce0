"""Programs made by nesting each language's constructs. `@` and a capital is a hole for one of that kind."""

import re

SHELL = {
    "S": [
        *("@C", "@C", "@C; @C", "@C\n@S", "@C && @C", "@C || @C", "@C &&\n@C || @C", "@C | @C", "! @C", "time @C"),
        *("@C & @C", "@C # a\n@C", "a <<E\n$(@C) $a\nE\n@C", "a <<'E' && @C\nb\nE\n@C", "@C \\\n && @C"),
    ],
    "C": [
        *("a", "a $b", "exit 1", "a @W @W", "a=@W", "a=@W b", "a=(@W @W)", "local a=@W", "a >@W 2>&1", "a <<<@W"),
        *("if @S; then @S; fi", "if @S\nthen @S\nelif @S; then @S; else @S; fi", "while @S; do @S; done"),
        *("until @S\ndo @S\ndone <@W", "for a in @W @W; do @S; done", "for a; do @S; done", "{ @S; }", "( @S )"),
        *("for ((a=0; a<2; a++)); do @S; done", "case @W in @W) @S;; *) @S;; esac", "f() { @S; }", "f() ( @S )"),
        *("case @W in\n(a|b) @S\n;&\nc) ;;\nesac", "function f { @S; } >a", "select a in @W; do @S; done"),
        *("[ @W = @W ]", "[ -f @W -a -n @W ]", "[[ @W == @W && -n @W ]]", "[[ ! ( -z @W || @W =~ ^a(b|c)$ ) ]]"),
        *("(( a > 1 && b ))", "eval @W", "trap 'a && b' EXIT", "bash -c @W", "read a", ". @W", "@W a", "return"),
    ],
    "W": [
        *("a", "$a", '"$a"', '"$@"', "'a b'", "$(@S)", '"$(@S)"', "`a && b`", "${a:-@W}", '"${a[@]}"', "${a[$b]}"),
        *("<(@S)", "$((a + 1))", "${a#*/}", "$'a\\n'", "@W@W", "a\\ b", "{a,b}*", '"a\nb"', "${#a}", "~/é"),
    ],
}
JAVASCRIPT = {
    "S": [
        *("a();", "b = 1;", "return;", "(@E);", "@S\n@S", "var @P = @E;", "{ let @P = @E; @S }", "return @E;"),
        *("throw @E;", "if (@E) @B", "if (@E) @B else @B", "while (@E) { @S break; }", "do @B while (@E);"),
        *("for (let @P = @E; @E; @E) @B", "for (const @P of @E) @B", "for (var a in @E) { @S continue; }"),
        *("switch (@E) { case @E: @S default: @S }", "try { @S } catch (@P) { @S }", "try { @S } finally { @S }"),
        *("function f(@P, d = @E) { @S }", "async function* g() { @S await @E; yield @E; }", "l: { @S break l; }"),
        *("class A extends (@E) { constructor() { super(@E); @S } static { a(@E); } x = @E; get [@E]() { @S } }",),
        *("a = @E // b\n", "function a() {}", "async function h() { for await (a of @E) @B }", "'use strict';"),
    ],
    "B": ["a();", "{ @S }", "@S", ";"],
    "E": [
        *("a", "b.c", "1", "@E && @E", "@E || @E", "(@E) ?? a", "@E ? @E : @E", "a(@E, ...@E)", "a?.b(@E)", "!@E"),
        *("(@E).a?.[@E]?.(@E)", "new A(@E)", "new (@E)", "(a = @E)", "(a ||= @E)", "(@P = @E)", "(@E, @E)", "[@E]"),
        *("((@P) => @E)", "(async () => { @S })", "(function () { @S })", "({ a, [@E]: @E, b() { @S } })", "this"),
        *("`a${@E}`", "a`${@E}`", "@E + @E", "typeof @E", "delete a?.b", "/a/.test(@E)", "a.map(b => @E)", "a++"),
        *("await @E", "(yield @E)", "import(@E)", "(class { #a = @E; b() { return this.#a?.(@E); } })", "a[@E]"),
        *("process.env.A", "Date.now() < @E", "/* a */ @E", "\n@E", "('a' in @E)", "new.target", "eval(@E)"),
    ],
    "P": ["a", "e", "{ a, b = @E }", "[e, ...c]", "{ [@E]: @P }"],
}
PYTHON = {
    "S": [
        *("a()", "pass", "return", "@E", "@S\n@S", "a = @E", "a[@E], *b = @E", "a: @E = @E", "a += @E", "del a[@E]"),
        *("if @E:@B", "if @E:@B\nelif @E:@B\nelse:@B", "while @E:@B\n break\nelse:@B", "for a in @E:@B\n continue"),
        *("try:@B\nexcept @E as e:@B\nelse:@B\nfinally:@B", "try:@B\nexcept* @E:@B", "with @E as a, @E:@B"),
        *("def f(a=@E, *, b: @E) -> @E:@B", "async def f():@B\n async with @E:\n  await a", "class A(@E):@B"),
        *("def f():@B\n return @E", "async def f():@B\n async for a in @E:\n  yield", "raise @E from @E"),
        *("match @E:\n case [a] if @E:\n  pass\n case _:\n  a()", "assert @E, @E", "global g", "import a.b"),
    ],
    "B": ["\n@S"],
    "E": [
        *("a", "b.c", "1", "(@E and @E)", "(@E or not @E)", "(@E if @E else @E)", "a(@E, *@E, b=@E)", "(c := @E)"),
        *("[@E for a in @E if @E]", "(@E for a in @E)", "{@E: @E async for a in @E}", "(lambda a=@E: @E)", "[*@E]"),
        *("(await @E)", "(yield @E)", "a[@E:@E]", "{@E: @E, **@E}", "(@E < @E < @E)", "f'{a or b:{c}}'", "super()"),
        *("os.environ.get(@E)", "(@E).a(@E)", "(@E + @E)", "{1: a, 2: b}[time.time()]", "eval(@E)"),
    ],
}
GRAMMARS = {"sh": SHELL, "js": JAVASCRIPT, "py": PYTHON}


def program(suffix, chance, kind="S", depth=4):
    """Most parse, and some do not, such as those with `await` in the wrong place."""

    def fill(hole):
        code = program(suffix, chance, hole[1], depth - 1)
        return code.replace("\n", "\n ") if (suffix, hole[1]) == ("py", "B") else code

    forms = GRAMMARS[suffix][kind]
    return re.sub("@([A-Z])", fill, chance.choice(forms if chance.randrange(3) < depth else forms[:2]))
