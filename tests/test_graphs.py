import torch

import hsiforge as hf
from hsiforge.roofline import Workload


def test_kernels_can_be_captured_in_a_graph_on_the_gpu(gpu):
    work = Workload(16, 24, 3, gpu)
    maps, spectra, model, generator = (
        work.abundances(),
        work.rand(3, 24),
        work.hapke_model(),
        work.default_generator(),
    )

    def run():
        evolved = hf.abundance.automaton(maps, 8)
        albedo = hf.hapke.albedo(hf.hapke.reflectance(hf.mix(evolved, spectra), *model), *model)
        return hf.total_variation(albedo), generator.render(evolved, snr=30).cube

    run()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = run()
    maps.copy_(work.abundances())
    graph.replay()
    torch.testing.assert_close(captured, run())
