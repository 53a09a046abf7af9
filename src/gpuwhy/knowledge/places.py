"""Text that shows what sort of place a job ran in, beyond its system and its scheduler."""

PLACE_MARKS: dict[str, tuple[str, ...]] = {
    "docker": ("docker run ", "Error response from daemon", "docker compose ", "docker-compose "),
    "apptainer": ("apptainer exec ", "singularity exec ", "apptainer run ", "singularity run ", "/.singularity.d/"),
    "jetson": (
        "NVIDIA Jetson",
        "Jetson AGX",
        "Jetson Orin",
        "Jetson Nano",
        "JetPack ",
        "aarch64-linux-gnu/tegra",
        "NvMapMem",
    ),
    "notebook": ("ipython-input-", "Cell In[", "Input In [", "/ipykernel_", "\\ipykernel_", "ipykernel_launcher"),
    "hosted": ("/content/drive/", "/google/colab/", "/kaggle/working", "/kaggle/input", 'File "/content/'),
    "conda": (
        "conda3/",
        "conda3\\",
        "/.conda/envs/",
        "/conda/envs/",
        "forge3/",
        "forge3\\",
        "mambaforge",
        "conda run ",
    ),
    "portable": ("python_embeded", "python_embedded"),
    "uv": ("uv run ", "/share/uv/", "/.cache/uv/", "\\uv\\python\\"),
}
