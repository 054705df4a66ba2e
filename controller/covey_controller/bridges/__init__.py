"""Carries relations between models, on one controller or two."""

from covey_controller.reconcilers.loop import Reconciler

RECONCILERS: tuple[type[Reconciler], ...] = ()
