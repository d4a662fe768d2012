// The tests of 1.4 are their own expected output, so the real tool must accept them and print as we do.
// REQUIRES: aie-opt
// RUN: awk 'FNR == 1 && NR > 1 { print "// -----" } 1' %S/1.4/*.mlir > %t.all
// RUN: aie-opt --split-input-file %t.all | %no_comments > %t.expected

// aie-opt renames values, so our output goes through it, and its output through us. It also prints stray spaces.
// RUN: aiefold-opt --split-input-file --mlir-print-op-generic %t.all | aie-opt --split-input-file | %no_comments | diff -ub %t.expected -
// RUN: aie-opt --split-input-file %t.all | aiefold-opt --split-input-file | %no_comments | diff -ub %t.expected -
