// Stands for a part of another cuDNN install, which loads and then cannot start. All else comes from the real one.
int cudnnCreate(void **handle) {
    (void)handle;
    return 4000;  // CUDNN_STATUS_INTERNAL_ERROR
}
