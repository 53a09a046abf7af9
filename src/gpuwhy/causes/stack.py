"""The driver, CUDA's libraries and the framework's build do not fit one another, or the GPU."""

import re
from collections.abc import Iterable

from gpuwhy.causes import advice, vendor
from gpuwhy.causes.cause import Answer, Cause, answer, step
from gpuwhy.causes.incident import Incident
from gpuwhy.facts import Library, Support
from gpuwhy.findings import Step
from gpuwhy.units import show_version

_LOADS_SYSTEM_LIBRARIES = ("paddle", "tensorflow")


def _arch(incident: Incident) -> Answer | None:
    build, name = incident.build, advice.framework_name(incident)
    stated = incident.library("stated cuda")
    cuda = build.cuda if build and build.cuda else None
    carried = build.architectures if build else ()
    if build and build.framework == "torch" and not carried and build.version and cuda:
        carried = vendor.torch_wheel_architectures(build.version, cuda)
    one_kind = len(incident.capabilities) == 1
    direct = incident.clue("no_kernel_image", "arch_unsupported")
    for capability, device in incident.capabilities.items():
        card = f"{device.name or 'this GPU'} (compute capability {show_version(capability)})"
        support: Support = "shown" if direct or (one_kind and incident.symptom != "illegal_address") else "supported"
        if carried and not vendor.serves(carried, capability):
            return answer(support, f"this {name} holds code for {' '.join(carried)}, and none for the {card}", direct, device, build)
        if cuda and not vendor.toolkit_targets(cuda, capability):
            return answer(support, f"this {name} is built for CUDA {show_version(cuda)}, which cannot target the {card}", direct, device, build)
        if not cuda and stated and stated.version and not vendor.toolkit_targets(stated.version, capability):
            return answer("shown" if direct else "supported", f"CUDA {show_version(stated.version)} cannot target the {card}", direct, device, stated)
        version = cuda or (stated.version if stated else None)
        if version and not direct and version[0] < vendor.FIRST_CUDA.get(capability, (0,))[0]:
            return answer("supported", f"CUDA {show_version(version)} is older than the {card}", device, build if cuda else stated)
    if direct and direct.kernel:
        return answer("shown" if direct.severity != "note" else "supported", f"kernel {direct.kernel} was not compiled for this GPU", direct)
    if not direct and cuda and incident.capabilities and all(cuda >= vendor.FIRST_CUDA.get(each, (0,)) for each in incident.capabilities):
        known = ", ".join(map(show_version, incident.capabilities))
        if carried or incident.symptom != "invalid_image":
            return Answer("contradicted", f"a build for CUDA {show_version(cuda)} serves compute capability {known}")
    return None


def _build_for_the_gpu(incident: Incident) -> Iterable[Step]:
    build = incident.build
    targets = ";".join(map(show_version, incident.capabilities))
    rebuild = Step(
        "if the kernel is an extension's, rebuild that for this GPU, with no cached wheel (pip install --no-cache-dir --no-build-isolation)",
        f"export TORCH_CUDA_ARCH_LIST='{targets}'" if targets and advice.base_framework(incident) == "torch" and not advice.on_windows(incident) else None,
    )
    fits = bool(build and build.cuda and incident.capabilities) and all(
        vendor.serves(build.architectures or vendor.torch_wheel_architectures(build.version or "", build.cuda or ()), each)
        for each in incident.capabilities
        if build
    )
    missing = incident.clue("no_kernel_image")
    named = any(seen.fault.kernel for seen in incident.faults if seen.fault.symptom == "no_kernel_image")
    if fits or (missing and named):
        return rebuild, advice.reinstall(incident, "this GPU, if the kernel is its own")
    return advice.reinstall(incident, "this GPU"), rebuild


def _try_small_work(incident: Incident) -> Step:
    text = "run one small operation with none of your code: failing the same way means the install; passing means the job, or an extension"
    command = advice.small_work(incident)
    return advice.replay_convolution(incident) or Step(text, command)


def _driver_old(incident: Incident) -> Answer | None:
    driver, build = incident.driver, incident.build
    direct = incident.clue("driver_too_old", "driver_insufficient")
    if not (driver and driver.cuda):
        return None
    has = f"the driver supports CUDA {show_version(driver.cuda)}"
    if build and build.cuda and not vendor.driver_runs(driver.cuda, build.cuda):
        summary = f"{has}, and this {advice.framework_name(incident)} is built for CUDA {show_version(build.cuda)}"
        return answer("shown" if direct else "supported", summary, direct, driver, build)
    if direct and direct.symptom == "driver_too_old":
        return answer("shown", f"{has}, and the job needs a later one", direct, driver)
    if build and build.cuda and driver.cuda >= build.cuda and not direct:
        return Answer("contradicted", f"{has}, and the build needs only {show_version(build.cuda)}")
    return None


def _older_build_or_newer_driver(incident: Incident) -> Iterable[Step]:
    build = incident.build
    floor = vendor.driver_floor(build.cuda) if build and build.cuda else None
    if incident.driver and incident.driver.cuda:
        yield advice.reinstall(incident, f"CUDA {show_version(incident.driver.cuda)} or earlier; this needs no root")
    else:
        yield Step(f"install a build of {advice.framework_name(incident)} (or use an image) for the CUDA version that this prints, or an earlier one; this needs no root", "nvidia-smi")
    too_old = floor and incident.driver and (incident.driver.version or ()) < floor
    yield Step("or upgrade the driver" + (f" to {show_version(floor)} or later" if floor and too_old else "") + ", which needs root")


def _driver_broken(incident: Incident) -> Answer | None:
    if clue := incident.clue("fabric_not_ready"):
        return answer("shown", "CUDA cannot start until the fabric manager, which NVSwitch machines need, is running", clue)
    if clue := incident.clue("driver_mismatch"):
        return answer("shown", "the driver's library that was loaded does not match the kernel's driver", clue)
    if incident.symptom == "unknown_error" and incident.fault.phase == "startup":
        return Answer("supported", "CUDA could not start at all, as happens when the nvidia_uvm module is missing or stuck after a suspend")
    return None


def _mend_the_driver(incident: Incident) -> Iterable[Step]:
    text = incident.fault.source.text
    if incident.clue("fabric_not_ready", "nvls_failed"):
        yield Step("start the fabric manager, of exactly the driver's version; this needs root", "sudo systemctl restart nvidia-fabricmanager")
    elif re.search(r"(?i)compat|stub|803", text):
        yield Step("take CUDA's compat or stubs folder off LD_LIBRARY_PATH, so that the host's own libcuda is loaded", "echo $LD_LIBRARY_PATH")
    elif incident.symptom == "unknown_error" and not advice.on_windows(incident):
        yield Step("reload the UVM module; this needs root", "sudo rmmod nvidia_uvm; sudo modprobe nvidia_uvm")
    yield Step("reboot the machine, and reinstall the driver if nvidia-smi still fails; both need root, so send this report to its administrator")


def _lib_mismatch(incident: Incident) -> Answer | None:
    if clue := incident.clue("version_mismatch", "library_symbol"):
        if clue.severity == "note":
            return answer("supported", "", clue)
        if clue.symptom == "library_symbol" and clue.subject:
            return answer("shown", f"{clue.subject} belongs to another release than the libraries loaded with it", clue)
        return answer("shown", clue.subject or "", clue)
    if shadow := _shadowing_library(incident):
        return answer("supported", f"the job loaded {shadow.path}, and not the copy that was installed with its framework", shadow)
    build, toolkit = incident.build, incident.library("toolkit")
    if build and build.cuda and toolkit and toolkit.version and build.framework in _LOADS_SYSTEM_LIBRARIES and build.cuda != toolkit.version[:2]:
        summary = f"this {advice.framework_name(incident)} is built for CUDA {show_version(build.cuda)}, and loads the libraries of a CUDA {show_version(toolkit.version[:2])} install"
        return answer("hinted", summary, build, toolkit)
    return None


def _shadowing_library(incident: Incident) -> Library | None:
    for library in incident.all(Library):
        from_elsewhere = library.path and "-packages" not in library.path
        if from_elsewhere and library.name == incident.fault.library and incident.package(rf"nvidia-{re.escape(library.name)}(?:-cu\d+)?"):
            return library
    return None


def _load_the_right_copy(incident: Incident) -> Iterable[Step]:
    build = incident.build
    if incident.fault.library == "tensorrt":
        yield Step("rebuild the engine with the TensorRT that runs it")
    elif advice.on_windows(incident):
        yield Step("take other CUDA and cuDNN folders off PATH, so that the framework's own DLLs are found first", "where cudnn64_*.dll cublas64_*.dll")
    elif incident.framework in _LOADS_SYSTEM_LIBRARIES:
        needed = f"CUDA {show_version(build.cuda)}" if build and build.cuda else "the CUDA and cuDNN that it was built for"
        yield Step(f"put the libraries of {needed} first on LD_LIBRARY_PATH; conda installs them without root (cudatoolkit, cudnn)")
        yield advice.reinstall(incident, "this machine, with its own libraries")
    else:
        yield Step("run without LD_LIBRARY_PATH, so that the libraries installed with the framework are loaded", advice.rerun(incident, LD_LIBRARY_PATH=""))
        yield advice.reinstall(incident, "this machine, with matching libraries")


def _test_libraries(incident: Incident) -> Step:
    work = advice.small_work(incident)
    if work is None or advice.on_windows(incident):
        return _try_small_work(incident)
    return Step(
        "run one small operation and list the CUDA libraries that load. If it fails, the install is at fault: mixed "
        "versions mean a mismatch, and matching ones a build without code for this GPU. If it passes, it is the job",
        f"LD_DEBUG=libs {work} 2>&1 | grep -E 'calling init.*lib(cu|nccl)|Error'",
    )


def _lib_missing(incident: Incident) -> Answer | None:
    clue = incident.clue("library_not_found", "tool_not_found")
    if clue is None:
        return None
    summary = f"{clue.subject} is not installed, or not on the search path" if clue.subject else ""
    versioned = clue.subject and re.search(r"\.so\.\d|64_\d", clue.subject)
    return answer("supported" if versioned or clue.severity == "note" else "shown", summary, clue)


def _provide_it(incident: Incident) -> Iterable[Step]:
    clue = incident.clue("library_not_found", "tool_not_found") or incident.fault
    text = f"{clue.subject or ''} {clue.source.text}"
    if re.search(r"(?i)ninja", text):
        yield Step("install ninja", f"{advice.python(incident)} -m pip install ninja")
    elif re.search(r"(?i)nvcc|ptxas|CUDA_HOME|libdevice", text):
        yield Step("install the CUDA toolkit of the framework's CUDA version (conda's cuda-toolkit needs no root; on a cluster, module load cuda), and set CUDA_HOME to it")
        if "libdevice" in text:
            yield Step("tell XLA where it is", 'export XLA_FLAGS="--xla_gpu_cuda_data_dir=$CUDA_HOME"')
    else:
        path = "PATH" if advice.on_windows(incident) else "LD_LIBRARY_PATH"
        yield Step(f"install {clue.subject or 'the library'} in exactly that version (pip's nvidia-* wheels and conda need no root), and put its folder on {path}")
        yield advice.reinstall(incident, "this machine, which brings its own libraries")


def _cpu_build(incident: Incident) -> Answer | None:
    build = incident.build
    if build and build.cuda == ():
        return answer("shown", f"the installed {advice.framework_name(incident)} was built without CUDA", incident.clue("cpu_build"), build)
    if build and build.cuda and not incident.clue("cpu_build"):
        return Answer("contradicted", f"it is built for CUDA {show_version(build.cuda)}")
    return None


def _install_gpu_build(incident: Incident) -> Iterable[Step]:
    if incident.platform.system == "macos":
        yield Step('a Mac has no such GPU, and no install changes that: use the device "mps" or "cpu" in the code')
    elif "NCCL" in incident.fault.source.text and advice.on_windows(incident):
        yield Step('no Windows build has NCCL: pass backend="gloo" to init_process_group, or use WSL 2')
    else:
        yield advice.reinstall(incident)


CAUSES = (
    Cause(
        "stack.arch", "the build holds no code for this GPU's generation",
        "GPU code is compiled for particular generations. The framework, a library or an extension was built without this one, so its first kernel fails, under many different statuses.",
        _build_for_the_gpu, _try_small_work, shown_by=("no_kernel_image", "arch_unsupported"), check=_arch,
    ),
    Cause(
        "stack.driver_old", "the driver is older than this build needs",
        "A driver runs builds up to its own major CUDA version, and compiles PTX only up to its exact version.",
        _older_build_or_newer_driver,
        step("compare the CUDA Version that this prints with the build's. If it cannot run at all, the driver is missing here, not old", "nvidia-smi"),
        shown_by=("driver_too_old",), supported_by=("driver_insufficient",), check=_driver_old,
    ),
    Cause(
        "stack.driver_broken", "the NVIDIA driver is not working",
        "The driver is not loaded, does not match its libraries (usually after an upgrade with no reboot), or a service that it needs is down.",
        _mend_the_driver, step("ask the driver directly, on the host: an error here means the driver; a table means that it works", "nvidia-smi"),
        shown_by=("driver_not_loaded",), check=_driver_broken, action="exclude_node",
    ),
    Cause(
        "stack.lib_mismatch", "a CUDA library was loaded that is not the one this build needs",
        "Another copy of cuDNN, cuBLAS, NCCL or the runtime came first on the search path, or parts of two releases were mixed.",
        _load_the_right_copy, _test_libraries, check=_lib_mismatch,
    ),
    Cause(
        "stack.lib_missing", "a library or tool that the job needs is not found",
        "The loader or the framework looked for a part of CUDA by its exact name and version, and found none.",
        _provide_it, step("see which versions are installed: another version only means that the build does not match them", "ldconfig -p | grep -E 'libcu|libnv|libnccl'; python -m pip list | grep -i nvidia"),
        check=_lib_missing,
    ),
    Cause(
        "stack.cpu_build", "the installed framework was built without CUDA",
        "A CPU-only build sees no GPU, whatever the machine has. Plain pip install gives one on Windows, and conda may pick one.",
        _install_gpu_build, lambda incident: Step("ask the framework what it was built with", advice.sees_gpu(incident)),
        shown_by=("cpu_build",), check=_cpu_build,
    ),
)  # fmt: skip
