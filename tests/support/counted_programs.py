"""Generates small C and C++ programs whose functions count their own calls.

No function is inlined, but compilers may clone them, split them and make tail calls. Function N
first calls tick_N, which is one instruction, so its calls can also be read from instruction counts.
"""

import random
from dataclasses import dataclass

UNITS = 2


@dataclass
class Function:
    number: int
    unit: int
    name: str  # without scopes, so several share it
    scope: str = ""
    kind: str = "int"  # of its second parameter
    is_static: bool = False
    is_template: bool = False
    prefix: str = ""  # that refers to it from any scope

    def declared(self, body=";"):
        return (f"{'static ' * self.is_static}__attribute__((noinline)) "
                f"int {self.name}(int depth, {self.kind} key){body}")

    def definition(self, body):
        if self.is_template:
            return f"namespace {self.scope} {{ template <class T> {self.declared(body)} }}"
        return f"namespace {self.scope} {{ {self.declared(body)} }}" if self.scope else self.declared(body)

    @property
    def reference(self):
        return self.prefix + self.name + "<char*>" * self.is_template

    def call(self, depth, key):
        return f"{self.reference}({depth}, ({self.kind}){key})"


def choose_functions(chance, is_cpp):
    functions = []
    for name in "parse", "step", "emit":
        for unit in range(UNITS):
            functions.append(Function(len(functions), unit, name, is_static=True))
    for name in "scan", "fold", "walk":
        functions.append(Function(len(functions), chance.randrange(UNITS), name))
    if is_cpp:
        for name, scope, kind in ("scan", "", "long"), ("scan", "", "char"), ("fold", "inner", "int"):
            functions.append(Function(len(functions), chance.randrange(UNITS), name, scope, kind))
        functions.append(Function(len(functions), 0, "walk", "generic", is_template=True))
        for function in functions:
            function.prefix = f"{function.scope}::"
    return functions


def visible(functions, unit):
    return [one for one in functions if one.unit == unit or not (one.is_static or one.is_template)]


def statement(chance, callee):
    call = callee.call("depth - 1", chance.choice(["key", "7", "7", "sink"]))
    return chance.choice([
        f"sink += {call};",
        f"if (depth & 1) sink += {call};",
        f"for (int i = 0; i < (key & 1) + 1; ++i) sink += {call};",
        f"if (__builtin_expect(sink % 5 == 0, 0)) {{ rarely(); sink += {call}; sink += 3; }}",
        f"{{ int (*volatile to)(int, {callee.kind}) = {callee.reference}; sink += to(depth - 1, 1); }}"])


def body(chance, function, callees):
    lines = [f"tick_{function.number}(); ++counts[{function.number}];", "if (depth <= 0) return (int)key;"]
    lines += [statement(chance, callee) for callee in chance.choices(callees, k=2)]
    # A tail call of itself would become a loop, and be no call.
    last = chance.choice([callee for callee in callees if callee is not function])
    lines.append(f"return {last.call('depth - 2', 'key')};")
    return " {\n  " + "\n  ".join(lines) + "\n}"


def generate(seed, is_cpp):
    """Returns the functions, and the text of each file by name. The program prints the counts."""
    chance = random.Random(seed)
    functions = choose_functions(chance, is_cpp)
    ticks = "".join(f"void tick_{one.number}(void);" for one in functions)
    common = f"void rarely(void) __attribute__((cold)); int printf(const char*, ...); {ticks}"
    files = {}
    for unit in range(UNITS):
        callees = visible(functions, unit)
        lines = [f'extern "C" {{ {common} }}' if is_cpp else common,
                 "extern volatile unsigned sink; extern volatile long counts[];"]
        lines += [one.definition(";") for one in callees]
        lines += [one.definition(body(chance, one, callees)) for one in callees if one.unit == unit]
        calls = "".join(f"sink += {one.call(4, 7)};" for one in callees if one.unit == unit)
        lines.append(f"void run_{unit}(void) {{ {calls} }}")
        if unit == 0:
            lines.append(f"""volatile unsigned sink; volatile long counts[{len(functions)}]; void run_1(void);
                int main(void) {{
                  run_0(); run_1();
                  for (int i = 0; i < {len(functions)}; ++i) printf("%ld ", counts[i]);
                }}""")
        files[f"unit{unit}.{'cpp' if is_cpp else 'c'}"] = "\n".join(lines) + "\n"
    names = ["rarely", *(f"tick_{one.number}" for one in functions)]
    files["ticks.s"] = "".join(
        f".globl {name}\n.type {name}, %function\n{name}: ret\n.size {name}, . - {name}\n" for name in names
    ) + '.section .note.GNU-stack, "", %progbits\n'
    return functions, files
