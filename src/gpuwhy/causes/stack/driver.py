"""The driver is too old, or does not work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from gpuwhy.cures import advice
from gpuwhy.cures.install import rebuild_extension, replace_framework
from gpuwhy.diagnosis.cause import Answer, Cause, Remark, answer, blocker, by_part, step, suspicion
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.knowledge.cuda_releases import driver_floor, driver_runs, serves
from gpuwhy.model.findings import Evidence, Step, Unchecked
from gpuwhy.model.inspected import measured
from gpuwhy.model.units import Version, parse_version, show_driver, show_version

if TYPE_CHECKING:
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.installed import Extension, Framework, GpuCode, ProbeFailure
    from gpuwhy.model.machine_state import Machine

_START_CUDA = Step("let the probes start CUDA", "gpuwhy check")
_START_FABRIC = Step(
    "ask an administrator to start the fabric manager, in the same version as the driver",
    "sudo systemctl restart nvidia-fabricmanager",
)


def _outruns(name: str, cuda: Version | None, driver: Version) -> str | None:
    if not cuda or driver_runs(driver, cuda):
        return None
    return f"{name} was built for CUDA {show_version(cuda)}, and the driver supports only CUDA {show_version(driver)}"


def _driver_old(incident: Incident) -> Answer | None:
    driver, build = incident.driver, incident.build
    direct = incident.clue("driver_too_old", "driver_insufficient")
    if not (driver and driver.cuda):
        return None
    has = f"the driver supports CUDA {show_version(driver.cuda)}"
    if build and (summary := _outruns(f"this {advice.framework_name(incident)}", build.cuda, driver.cuda)):
        return answer("shown" if direct else "supported", summary, direct, driver, build)
    if direct and direct.symptom == "driver_too_old":
        return answer("shown", f"{has}, and the job needs a later one", direct, driver)
    if build and build.cuda and driver.cuda >= build.cuda and not direct:
        return Answer("contradicted", f"{has}, and the build needs only {show_version(build.cuda)}")
    return None


def _upgrade(floor: Version | None) -> Step:
    return Step(
        "or ask an administrator for " + (f"driver {show_driver(floor)} or later" if floor else "a newer driver")
    )


def _framework_too_new(here: Readiness, framework: Framework) -> Iterator[Remark]:
    cuda, driver, fix = framework.cuda, here.driver_cuda, replace_framework(here, framework.name, framework.cuda)
    if cuda and driver and (summary := _outruns(framework.title, cuda, driver)):
        yield blocker(summary, [framework.built, _supports(driver)], fix, _upgrade(driver_floor(cuda)))
    elif cuda:
        yield from _ptx_too_new(here, framework.title, framework.code, framework.targets, fix)


def _extension_too_new(here: Readiness, extension: Extension) -> Iterator[Remark]:
    if len(binaries := extension.with_code) == 1:
        name, code = f"the extension {extension.name}", binaries[0].code
        yield from _ptx_too_new(here, name, code, code.evidence(binaries[0].path), rebuild_extension(here, extension))


def _ptx_too_new(here: Readiness, name: str, code: GpuCode, seen: Evidence, fix: Step) -> Iterator[Remark]:
    """A driver runs machine code from any CUDA of its own major version, but compiles no PTX newer than itself."""
    gpus = here.without_machine_code(code)
    by_ptx = gpus and all(serves(code.architectures, capability, here.driver_cuda) for capability in here.capabilities)
    if by_ptx and code.ptx_cuda and here.driver_cuda and code.ptx_cuda > here.driver_cuda:
        summary = f"{name} reaches {gpus[0].label} only through PTX of CUDA {show_version(code.ptx_cuda)}"
        yield blocker(f"{summary}, which this driver is too old to compile", [seen, _supports(here.driver_cuda)], fix)


def _supports(cuda: Version) -> Evidence:
    return measured("NVML", f"the driver supports CUDA {show_version(cuda)}")


def _driver_broken(incident: Incident) -> Answer | None:
    if clue := incident.clue("fabric_not_ready"):
        return answer(
            "shown", "CUDA cannot start until the fabric manager, which NVSwitch machines need, is running", clue
        )
    if clue := incident.clue("driver_mismatch"):
        return answer("shown", "the driver's library that was loaded does not match the kernel's driver", clue)
    if incident.symptom == "unknown_error" and incident.fault.phase == "startup":
        return Answer(
            "supported",
            "CUDA could not start at all, as happens when the nvidia_uvm module is missing or stuck after a suspend",
        )
    return None


def _not_running(here: Readiness, machine: Machine) -> Iterator[Remark]:
    files, seen = machine.files, machine.evidence_of_absence
    if here.absence == "mismatch":
        reboot = Step("ask an administrator to reboot, or to reload the driver: it was upgraded while it was in use")
        yield blocker("the kernel's driver and its libraries are different versions", seen, reboot)
    if here.absence not in ("not_running", "no_sign"):
        return
    if files.module and machine.trouble == "not_found":
        summary = f"the kernel has driver {files.module}, but its libraries are not installed"
        fix = Step(f"ask an administrator to install the libraries of driver {files.module}")
    elif machine.trouble in ("other", None):
        summary = f"the driver does not work: {machine.reason or 'it lists none of the GPUs on the bus'}"
        fix = Step("ask an administrator to read the kernel's log, and to reboot", "sudo dmesg | grep NVRM")
    else:
        rival = next((name for name in files.pci_drivers or () if name not in ("", "nvidia")), None)
        summary = "NVIDIA's driver is not loaded" + (f": the GPU is bound to {rival}" if rival else "")
        fix = Step(
            "ask an administrator to load NVIDIA's driver, or rebuild it for this kernel", "sudo modprobe nvidia"
        )
    test = advice.LIST_THE_BUS if here.absence == "no_sign" else None
    yield blocker(summary, seen, fix, test=test, action="exclude_node")


def _libcuda(_: Readiness, machine: Machine) -> Iterator[Remark]:
    files = machine.files
    if machine.given_no_cuda:
        return
    if files.libcuda is None:
        if files.module:
            fix = Step(f"ask an administrator to install libcuda of driver {files.module}")
            yield blocker("the driver's libcuda.so.1 is missing", [files.libcuda_seen], fix, test=_START_CUDA)
        else:
            yield Unchecked("the driver's libcuda.so.1", "it is not where the linker's usual search looks")
        return
    seen = [measured("NVML", f"driver {machine.driver}"), files.libcuda_seen]
    kernel, library, route = parse_version(machine.driver or ""), files.libcuda_version, files.libcuda_route or ""
    fix = Step(f"ask an administrator to remove {files.libcuda}, or to install a matching driver")
    if route.startswith("LD_"):
        fix = advice.without_folder(route, machine.variables.get(route, ""), files.libcuda)
    if "/stubs/" in files.libcuda:
        yield blocker("the toolkit's stub of libcuda is loaded in place of the driver", seen, fix)
    elif library and kernel and library != kernel and files.system == "linux":
        summary = f"libcuda is version {show_driver(library)}, and the kernel's driver is {machine.driver}"
        if library < kernel or any("GeForce" in (gpu.name or "") for gpu in machine.visible):
            summary += "" if library < kernel else "; GeForce cards refuse a forward-compatibility library"
            yield blocker(summary, seen, fix, test=_START_CUDA)


def _uvm(_: Readiness, machine: Machine) -> Iterator[Remark]:
    files = machine.files
    if files.uvm_forbidden:
        return
    if not files.module:
        yield Unchecked("UVM and the device nodes", "the kernel's driver has no files in /proc here")
    elif "/dev/nvidia-uvm" not in files.nodes and not files.may_load_uvm:
        seen = [measured("/proc/devices", f"nvidia-uvm is {'' if files.uvm_loaded else 'not '}loaded")]
        text = "ask an administrator to load it" + (" on the host, then restart the container" * files.container)
        summary = "/dev/nvidia-uvm is missing, and CUDA cannot start without it"
        fix = Step(text, "sudo nvidia-modprobe -u -c 0")
        yield blocker(summary, seen, fix, test=_START_CUDA, action="exclude_node")


def _fabric(_: Readiness, machine: Machine) -> Iterator[Remark]:
    files = machine.files
    if waiting := [gpu for gpu in machine.visible if gpu.fabric in ("not_started", "in_progress", "failed")]:
        states = (f"the fabric state of {gpu.label} is: {gpu.fabric}".replace("_", " ") for gpu in waiting)
        summary = f"{waiting[0].label} has not joined its NVSwitch fabric, so CUDA will not start"
        yield blocker(summary, (measured("NVML", state) for state in states), _START_FABRIC, action="exclude_node")
    elif files.nvswitches and not any(gpu.fabric == "completed" or gpu.mig_instances for gpu in machine.gpus):
        if files.fabric_manager is None:
            yield Unchecked("the fabric manager", "the host's processes cannot be seen from here")
        elif not files.fabric_manager:
            seen = [measured("/proc", f"{files.nvswitches} NVSwitches, and no process called nv-fabricmanager")]
            summary = "the fabric manager is not running, and this machine's NVSwitches need it"
            yield blocker(summary, seen, _START_FABRIC, test=_START_CUDA, action="exclude_node")


def _stuck(_: Readiness, failure: ProbeFailure) -> Iterable[Remark]:
    return suspicion(failure, "the driver may be stuck", "hung")


CAUSES = (
    Cause(
        "stack.driver_old",
        "the driver is older than this build needs",
        "A driver runs builds up to its own major CUDA version, and compiles PTX only up to its exact version.",
        step(
            "compare the CUDA Version that this prints with the build's. If it cannot run at all, the driver is "
            "missing here, not old",
            "nvidia-smi",
        ),
        shown_by=("driver_too_old",),
        supported_by=("driver_insufficient",),
        check=_driver_old,
        inspect=by_part(framework=_framework_too_new, extension=_extension_too_new),
        fails_every_time=True,
    ),
    Cause(
        "stack.driver_broken",
        "the NVIDIA driver is not working",
        "The driver is not loaded, does not match its libraries (usually after an upgrade with no reboot), or a "
        "service that it needs is down.",
        step(
            "ask the driver directly, on the host: an error here means the driver; a table means that it works",
            "nvidia-smi",
        ),
        shown_by=("driver_not_loaded",),
        check=_driver_broken,
        action="exclude_node",
        inspect=by_part(
            absence=_not_running,
            libcuda=_libcuda,
            uvm=_uvm,
            fabric=_fabric,
            probe=_stuck,
        ),
    ),
)
