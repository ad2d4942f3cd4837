#!/usr/bin/env bash
# The tests of native code under AddressSanitizer and UBSan. With arguments, pytest runs those
# tests instead.
. checks/common.sh

sanitizers="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
# Generated C takes minutes to optimise with sanitizers, and the kernels crawl if they are not.
CC=gcc LDFLAGS=$sanitizers PTREE_MODULE_FLAGS="-O0 -g1 $sanitizers" \
  PTREE_KERNEL_FLAGS="-O1 -g1 $sanitizers" build_variant sanitize

# Reports go to files, so that one from a child process counts even if its test passes.
reports=$PWD/build/sanitize/report
rm -f "$reports".*
export UBSAN_OPTIONS=print_stacktrace=1:log_path=$reports
# Python frees little at exit, so there is no leak check. Allocations go untraced, for speed.
export ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32
ASAN_OPTIONS+=:allocator_may_return_null=1:log_path=$reports

status=0
sanitized() {
  # Python is not built with ASan, so its run time is preloaded, with the C++ one that it hooks.
  LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)" \
    PTREE_DATA='' "$python" -m pytest -q --capture=sys -p no:cacheprovider "$@" || status=1
}

measures_memory="needs_no_table or before_it_allocates or keeps_a_delta"
# These take long here, on paths that quicker tests take too.
slow="each_pair_once or depend_only_on or scikit_learns or test_defaults_ or far_outliers
  or svd_similarity and not shrink or nearest_items and not cosine or every_similarity and not stars
  or similarity1-1 or similarity1-4 or similarity0-4 or training and Blend or many_small_svd"

if [ $# -gt 0 ]; then
  PYTHONMALLOC=malloc sanitized "$@"
else
  sanitized -k "not ($measures_memory or ${slow//$'\n'/})" \
    tests/test_{aggregates,classifier,column,formats,itemsets,knn,list_scores,local_svd}.py \
    tests/test_{pairs,raster,reading,slope_one,storage,svd,table,tree,update}.py \
    tests/cf/contract/test_recommend.py::test_allow_and_deny_apply_before_the_cut \
    tests/cf/contract/test_recommend.py::test_contributions_add_up_to_a_{prediction,recommendation} \
    tests/system/test_robustness.py::test_{odd_arrays,limits,lopsided_ratings_give_defined_answers}
  # Red zones around small Python objects too, such as short texts. That slows all Python code.
  PYTHONMALLOC=malloc sanitized tests/system/test_fuzz.py tests/engine/test_tree.py::test_count_all
fi

if grep -qsE 'ERROR|runtime error' "$reports".*; then
  cat "$reports".* >&2
  status=1
fi
exit $status
