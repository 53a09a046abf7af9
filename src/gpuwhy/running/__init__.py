"""`gpuwhy explain --pid`: a job that is running now, however it was started."""
