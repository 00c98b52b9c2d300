def test_without_its_flags_the_plugin_loads_nothing(pytester):
    pytester.makepyfile("""
        import sys
        def test_modules():
            assert not {"triton", "numpy", "ptx2spv._native"} & set(sys.modules)
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_golden_files_are_blessed_and_compared(pytester, monkeypatch):
    pytester.makepyfile(
        test_some="""
        import os, numpy
        def test_result(ptx2spv_golden):
            bits = numpy.uint32([0, 0x3F800000 + int(os.environ.get("OFF", 0))])
            ptx2spv_golden(bits.view(numpy.float32), ulp=1)
    """
    )
    pytester.runpytest_subprocess().stdout.fnmatch_lines(["*there is no such golden file*"])
    pytester.runpytest_subprocess("--ptx2spv-bless").assert_outcomes(passed=1)
    assert (pytester.path / "golden/test_some/test_result.npy").exists()
    monkeypatch.setenv("OFF", "1")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
    monkeypatch.setenv("OFF", "2")
    assert "[1] got 1.0000002, wanted 1.0 (2 ulp)" in pytester.runpytest_subprocess().stdout.str()


def test_the_check_flag_takes_a_list_but_not_a_path(pytester):
    path = pytester.makepyfile("""
        import os
        def test_checks():
            print("checks:", os.environ["PTX2SPV_CHECK"])
    """)
    for suffix, wanted in [("", "true"), ("=all", "all"), ("=sync,race", "sync,race")]:
        ran = pytester.runpytest_subprocess("-s", f"--ptx2spv-check{suffix}", path)
        ran.stdout.fnmatch_lines([f"*checks: {wanted}"])
