#include <stddef.h>

/* The index of the best of the n boxes that score above the threshold. */
long best_box(const float *scores, long n, float threshold, float *best_score) {
    const float *best = NULL;
    for (long i = 0; i < n; i++)
        if (scores[i] > threshold && (best == NULL || scores[i] > *best))
            best = &scores[i];
    *best_score = *best;
    return best - scores;
}
