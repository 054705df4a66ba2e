"""RPCs on the inventory, and on TOSCA services that are deployed."""

from covey_controller.api.replies import query
from covey_core.records import InventoryNode
from covey_core.state import Records


@query("Services.ListInventory")
def list_inventory(records: Records, request: object) -> object:
    return records.all(InventoryNode)
