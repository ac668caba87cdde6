"""What the command line asks of every part."""

from dataclasses import dataclass

from workloads import LONG_WORKLOADS, VARIANTS, Recording, Workload, record_instructions


@dataclass(frozen=True)
class Settings:
    workloads: list[Workload]
    scale: float
    repeats: int
    whole_profile: bool

    @property
    def long_workloads(self) -> list[Workload]:
        return [workload for workload in self.workloads if workload in LONG_WORKLOADS]

    @property
    def programs(self) -> list[Workload]:
        return [workload for workload in self.workloads if workload not in VARIANTS]

    def recording(self, workload: Workload) -> Recording:
        return record_instructions(workload, workload.instructions * self.scale)
