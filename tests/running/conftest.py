from support.fake_nvml import machine, nvml_library  # noqa: F401
