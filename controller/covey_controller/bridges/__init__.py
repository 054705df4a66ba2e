"""Carries relations between models, on one controller or two."""

from covey_controller.bridges.bridger import Bridger
from covey_controller.bridges.delister import Delister
from covey_controller.bridges.lookout import Lookout
from covey_controller.reconcilers.loop import Reconciler

RECONCILERS: tuple[type[Reconciler], ...] = (Bridger, Lookout, Delister)
