"""`/agent` and what can follow it."""

from chatagents.admin.agents import creating, drafting, editing, listing, own_bot, templates
from chatagents.admin.words import Handler, dispatch
from chatagents.orchestrator.order import Next, Order

_HANDLERS: dict[str, Handler] = {
    "list": listing.list_agents,
    "search find": listing.search,
    "show": listing.show,
    "new create add": creating.new,
    "describe": drafting.describe,
    "copy clone": creating.copy,
    "import": creating.from_file,
    "export": creating.export,
    "template": templates.save,
    "set": editing.set_field,
    "edit improve": drafting.edit,
    "history versions": editing.history,
    "restore": editing.restore,
    "activate on unarchive": editing.switch_to("active"),
    "deactivate off": editing.switch_to("inactive"),
    "archive": editing.switch_to("archived"),
    "delete remove": editing.delete,
    "bot": own_bot.command,
}


def command(order: Order) -> Next:
    return dispatch(order, _HANDLERS, listing.list_agents, listing.show)
