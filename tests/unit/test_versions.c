#include "scan/dependencies/ecosystem.h"
#include "scan/dependencies/rating.h"
#include "tests/unit/unit.h"

/* Versions with "<" or "=" between them. */
static void assert_order(Ecosystem ecosystem, const char *chain) {
    AUTO_ARENA Arena arena = {0};
    char *rest = arena_join(&arena, chain, "", "");
    for (const char *left = strsep(&rest, " "); rest;) {
        const char *sign = strsep(&rest, " "), *right = strsep(&rest, " ");
        int order = strcmp(version_key(&arena, ecosystem, left), version_key(&arena, ecosystem, right));
        if (*sign != (order < 0 ? '<' : order ? '>' : '='))
            assert_string_equal(arena_join(&arena, left, sign, right), "true");
        left = right;
    }
}

TEST(semantic_versions_are_ordered) {
    assert_order(ECOSYSTEM_NPM,
                 "0.0.0-0 < 0.0.0 < 0.9.0 < 0.10.0 < 2.0.0-2 < 2.0.0-10 < 2.0.0-Z < 2.0.0-a < 2.0.0-a.0 < "
                 "2.0.0-a.b < 2.0.0-a-b < 2.0.0-rc10 < 2.0.0-rc2 < 2.0.0 = 2.0.0+x-1 = 2.0 < 2.0.1 < "
                 "99999999999999999999.0.0");
}

TEST(go_versions_are_ordered) {
    assert_order(ECOSYSTEM_GO,
                 "v0.0.0-20200101000000-ffffffffffff < 0.0.0-20210101000000-aaaaaaaaaaaa < v1.2.3 < "
                 "v1.2.4-0.20200101000000-aaaaaaaaaaaa < v1.2.4-rc.1 < v1.2.4 < v2.0.0+incompatible = 2.0.0");
}

TEST(python_versions_are_ordered) {
    assert_order(
        ECOSYSTEM_PYPI,
        "2.dev1 < 2a1.dev1 < 2a1 = 2.0-ALPHA.1 < 2a1.post1 < 2b < 2rc2 = 2c2 = 2preview2 < 2rc10 < "
        "2 = v2.0.0 = 02.0+cpu < 2.post1.dev1 < 2.post1 = 2-1 = 2r1 < 2.0.0.1 < 2.10 < 2024.1 < 1!0.1");
}

TEST(ranges_and_tags_are_not_exact) {
    EACH (text, "1.2.3", "v1.2.3", "1.2.3-rc.1+b")
        assert_true(version_is_exact(ECOSYSTEM_NPM, *text));
    EACH (text, "", "1", "1.2", "1.2.x", "^1.2.3", "1.2.3 - 2.0.0", "1.2.3||2.0.0", "latest")
        assert_false(version_is_exact(ECOSYSTEM_NPM, *text));
    assert_true(version_is_exact(ECOSYSTEM_PYPI, "1"));
    assert_false(version_is_exact(ECOSYSTEM_PYPI, "1.*"));
}

TEST(names_follow_their_registry) {
    AUTO_ARENA Arena arena = {0};
    assert_string_equal(package_name_normal(&arena, ECOSYSTEM_PYPI, "A._b-C"), "a-b-c");
    assert_string_equal(package_name_normal(&arena, ECOSYSTEM_CRATES, "A__b"), "a--b");
    assert_string_equal(package_name_normal(&arena, ECOSYSTEM_NPM, "A_b"), "A_b");
}

TEST(vectors_are_scored) {
    assert_int_equal(cvss_score("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"), 98);
    assert_int_equal(cvss_score("CVSS:3.1/AV:N/AC:L/PR:L/UI:N/S:C/C:H/I:H/A:H"), 99);
    assert_int_equal(cvss_score("CVSS:3.0/AV:N/AC:L/PR:N/UI:R/S:C/C:L/I:L/A:N"), 61);
    assert_int_equal(cvss_score("CVSS:3.1/AV:N/AC:H/PR:N/UI:N/S:U/C:L/I:N/A:N"), 37);
    assert_int_equal(cvss_score("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:N"), 0);
    assert_int_equal(cvss_score("CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:N/VI:N/VA:H/SC:N/SI:N/SA:N"), 75);
    EACH (vector, "", "AV:N/AC:L/Au:N/C:P/I:P/A:P", "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:")
        assert_int_equal(cvss_score(*vector), -1);
}

RUN_TESTS(cmocka_unit_test(semantic_versions_are_ordered), cmocka_unit_test(go_versions_are_ordered),
          cmocka_unit_test(python_versions_are_ordered), cmocka_unit_test(ranges_and_tags_are_not_exact),
          cmocka_unit_test(names_follow_their_registry), cmocka_unit_test(vectors_are_scored))
