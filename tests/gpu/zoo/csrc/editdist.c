#include <assert.h>
#include <stdint.h>

#define MAX_LEN 128

int edit_distance(const int64_t *a, int n, const int64_t *b, int m) {
    int row[MAX_LEN + 1];
    assert(m <= MAX_LEN);
    for (int j = 0; j <= m; j++)
        row[j] = j;
    for (int i = 1; i <= n; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= m; j++) {
            int best = diagonal + (a[i - 1] != b[j - 1]);
            diagonal = row[j];
            if (row[j] + 1 < best) best = row[j] + 1;
            if (row[j - 1] + 1 < best) best = row[j - 1] + 1;
            row[j] = best;
        }
    }
    return row[m];
}
