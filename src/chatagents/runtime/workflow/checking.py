"""Finds, when a workflow is saved, each name in it that stands for nothing."""

from collections.abc import Callable, Iterator, Sequence

from chatagents.domain.agent import Definition
from chatagents.domain.fields import MisplacedError
from chatagents.domain.text import suggest
from chatagents.domain.tool_names import BUILTIN_TOOLS, TABLE_TOOLS
from chatagents.domain.workflow import EXPRESSIONS, GIVEN, NAMES, TOOL_PREFIX, WorkflowStep, problem_at, walk
from chatagents.runtime.workflow.sandbox import TemplateError
from chatagents.runtime.workflow.templates import as_expression, is_one_expression, variables_in
from chatagents.settings.rules import Rules


def problems(agent: Definition, rules: Rules, exists: Callable[[str], object]) -> Iterator[MisplacedError]:
    yield from _unknown_variables(agent.steps, set(GIVEN), ())
    for path, step in walk(agent.steps):
        if "tool" in step and (problem := _tool_problem(agent, step, rules)):
            yield problem_at(path, problem)
        if "skill" in step and step["skill"] not in rules.skills:
            yield problem_at(path, f"there is no skill `{step['skill']}`. {suggest(step['skill'], rules.skills)}")
        if "agent" in step and not exists(step["agent"]):
            yield problem_at(path, f"there is no agent `{step['agent']}`. `/agents` lists them.")


def _tool_problem(agent: Definition, step: WorkflowStep, rules: Rules) -> str | None:
    name, settings = step["tool"], rules.settings
    known, server = [*BUILTIN_TOOLS, *settings.actions], settings.server_of(name)
    if not (name in known or server or name.startswith(TOOL_PREFIX)):
        return f"there is no tool `{name}`. {suggest(name, known)}"
    is_granted = (
        agent.tables
        if name in TABLE_TOOLS
        else agent.tools.keys() & {name, server, "files" * name.endswith(("_file", "_files"))}
    )
    if not is_granted:
        return f"the tool {name} is not granted. Add it to `{'tables' if name in TABLE_TOOLS else 'tools'}` first."
    schema = settings.actions[name].argument_schema if name in settings.actions else {}
    given, properties = step.get("args", {}), schema.get("properties", {})
    for argument in given.keys() - properties.keys() if schema.get("additionalProperties") is False else ():
        return f"{name} has no argument `{argument}`. {suggest(str(argument), properties)}"
    return next(
        (f"{name} needs the argument `{each}`." for each in schema.get("required", ()) if each not in given), None
    )


def _unknown_variables(
    steps: Sequence[WorkflowStep], outer: set[str], above: tuple[int, ...]
) -> Iterator[MisplacedError]:
    known = set(outer)
    for index, step in enumerate(steps):
        path, inner = (*above, index), known | {step.get("as", "item")}
        for key in step.keys() - {*NAMES, "type", "steps", "separator"}:
            value, names = (
                as_expression(step[key]) if key in EXPRESSIONS else step[key],
                inner if key in ("where", "value") else known,
            )
            try:
                for name in sorted(variables_in(value) - names):
                    yield problem_at(path, f"there is no variable `{name}`. {suggest(name, sorted(names))}")
                if key in EXPRESSIONS and isinstance(value, str) and not is_one_expression(value):
                    yield problem_at(path, f"`{key}` must be one expression, like {{{{ amount > 100 }}}}.")
            except TemplateError as error:
                yield problem_at(path, f"{error}{'.' * (str(error)[-1] != '?')}")
        yield from _unknown_variables(step.get("steps", ()), inner, path)
        known |= {step["output"]} if "output" in step else set()
