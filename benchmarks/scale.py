"""All pairs of large galleries with `--keep none`: 10,240 bits, 33 shifts, the whole command.

python benchmarks/scale.py 10000 100000
python benchmarks/scale.py 1000000 --device gpu
"""

import argparse
import tempfile
from pathlib import Path

from timing import bare_kernel_rate, codes_job

from physid_dask.engine.runner import cores
from physid_dask.synthetic.codes import write_codes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=int, nargs="+")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for samples in arguments.samples:
        before = bare_kernel_rate()
        with tempfile.TemporaryDirectory() as folder:
            write_codes(Path(folder), samples)
            ran = codes_job(Path(folder), "run.zarr", "none", "--device", arguments.device)
        kernel, pairs = (before + bare_kernel_rate()) / 2, ran.output["computed"]["pairs"]
        rates = ran.output["methods"]["codes"]
        share, stages = pairs / ran.seconds / (kernel * cores()), ran.stages.items()
        print(f"{samples:,} codes, {pairs:,} pairs: {ran.seconds:.1f} s")
        print(f"  {1e9 * ran.seconds / pairs:.3g} ns a pair, {share:.0%} of the CPU kernel x {cores()} cores")
        print(f"  EER {rates['eer']:.4f}, rank 1 {rates['rank1']:.4f}")
        print(f"  worker {ran.worker_bytes / 1e6:.0f} MB, client {ran.client_bytes / 1e6:.0f} MB")
        print(f"  client and scheduler {ran.client_cpu:.1f} CPU s")
        print(f"  {', '.join(f'{stage} {time:.1f} s' for stage, time in stages)}", flush=True)


if __name__ == "__main__":
    main()
