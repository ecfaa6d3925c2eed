"""The block bound as a prover."""

from wlra.check.instance import Instance
from wlra.model.proof import Blocks
from wlra.prove.blocks.search import BlockSearch
from wlra.prove.prover import Assessment, Prover, Search, Walk
from wlra.prove.task import Task


class BlocksProver(Prover):
    steps = (Blocks,)

    def assess(self, instance: Instance, alone: bool) -> Assessment:
        return Assessment(True, "overlapping complete blocks bound a table of any size")

    def search(self, task: Task, walk: Walk) -> Search:
        return BlockSearch(task)


PROVER = BlocksProver()
