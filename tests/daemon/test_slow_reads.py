"""A GPU that answers late is slow, and one that has stopped answering is blocked."""

import asyncio

from hip_exporter.config.settings import SampleSettings
from hip_exporter.model.device import Identity
from hip_exporter.model.sample import BLOCKED_READ, Discovered, Reading, Sample, Sampled, SamplerSetup
from hip_exporter.sampling.sampler import Sampler

SLOW, SOUND = "0000:05:00.0", "0000:15:00.0"


class Child:
    """Stands for the supervisor and its child, whose answers the test gives."""

    def start(self, module, decoder, hear):
        self.hear, self.ended = hear, asyncio.get_running_loop().create_future()
        return self

    def send(self, message):
        pass

    def answer(self, address):
        self.hear(Sampled(Sample(Identity(address, "nvidia"), Reading()), 0.0))


def test_reads_that_return_late_are_not_called_blocked_until_one_does_not():
    async def play():
        child, samples, said = Child(), asyncio.Queue(), []
        setup, settings = SamplerSetup("nvidia", "", ""), SampleSettings(timeout_seconds=0.001)
        sampler = Sampler(child, setup, settings, samples.put_nowait, lambda: None)
        for returns in (True, True, False, False, False, False):
            sampler.cycle()
            child.hear(Discovered((SLOW, SOUND)))
            child.answer(SOUND)
            both = [(await samples.get()).sample for _ in range(2)]
            said += [problem.message for sample in both for problem in sample.problems]
            if returns:
                child.answer(SLOW)
        return said

    assert [one == BLOCKED_READ for one in asyncio.run(play())] == [True, False, False, False, False, True]
