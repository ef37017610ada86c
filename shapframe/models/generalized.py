"""TRANSITION: these are in `composition`."""

from shapframe.models.composition import Composition, with_linked_score

describes, behind_link = Composition.attached_to, with_linked_score
