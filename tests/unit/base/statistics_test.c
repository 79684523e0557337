#include "base/random.h"
#include "base/statistics.h"
#include "tests/unit/unit.h"

#include <math.h>

TEST(student_quantiles_match_the_tables) {
    static const double rows[][3] = {{0.025, 1, 12.706}, {0.025, 2, 4.303},  {0.005, 4, 4.604},
                                     {0.025, 10, 2.228}, {0.0005, 7, 5.408}, {0.025, 120, 1.980},
                                     {0.25, 30, 0.683},  {0.0005, 2, 31.599}};
    for (int i = 0; i < COUNT_OF(rows); i++)
        assert_float_equal(statistics_student_quantile(rows[i][0], rows[i][1]) / rows[i][2], 1,
                           2e-3);
}

TEST(medians_and_quantiles_interpolate) {
    double values[] = {4, 1, 3, 2};
    assert_float_equal(statistics_median(values, 4), 2.5, 0);
    assert_float_equal(statistics_quantile(values, 4, 1), 4, 0);
    assert_true(isnan(statistics_median(values, 0)));
}

TEST(trimmed_mean_ignores_an_outlier) {
    double values[] = {1, 2, 1000, 3, 4};
    Estimate estimate = statistics_trimmed_mean(values, 5);
    assert_float_equal(estimate.mean, 3, 1e-9);
    assert_float_equal(estimate.standard_error, sqrt(4.0 / 6), 1e-6);
    assert_true(isinf(statistics_trimmed_mean(values, 1).standard_error));
}

TEST(intervals_cover_the_truth_as_often_as_they_say) {
    Random random = {1};
    int median_misses = 0;
    int mean_misses = 0;
    for (int trial = 0; trial < 1000; trial++) {
        double values[20];
        for (int i = 0; i < COUNT_OF(values); i++)
            values[i] = random_normal(&random);
        Interval median = statistics_median_interval(values, COUNT_OF(values));
        Interval mean = statistics_interval(statistics_trimmed_mean(values, 20), 0.025);
        median_misses += median.low > 0 || median.high < 0;
        mean_misses += mean.low > 0 || mean.high < 0;
    }
    assert_in_range(median_misses, 20, 65);
    assert_in_range(mean_misses, 30, 75);
}
