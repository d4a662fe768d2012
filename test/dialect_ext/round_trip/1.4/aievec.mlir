// What aiecc makes of a core's vector ops, and leaves in its project folder. Some types are implied by others.
// RUN: %no_comments %s > %t
// RUN: aiefold-opt %s | %no_comments | diff -u %t -

module {
  func.func @compute(%v: vector<32xi16>, %acc: vector<32xi32>, %f: vector<16xbf16>, %n: i32, %mask: ui32) {
    %0 = aievec.add_elem %v, %v : vector<32xi16>
    %1 = aievec.sub_elem %v, %v : vector<32xi16>
    %2 = aievec.min %v, %v : vector<32xi16>
    %3 = aievec.max %v, %v : vector<32xi16>
    %4 = aievec.neg %acc : vector<32xi32>
    %5 = aievec.bneg %v : vector<32xi16>
    %6 = aievec.exp %f : vector<16xbf16>
    %7 = aievec.tanh %f : vector<16xbf16>
    %8 = aievec.inv %f : vector<16xbf16>
    %9 = aievec.broadcast %v {idx = 1 : i8} : vector<32xi16>, vector<32xi16>
    %10 = aievec.broadcast_scalar %n : i32, vector<16xi32>
    %11 = aievec.cast %acc {isResAcc = true} : vector<32xi32>, vector<32xi32>
    %12 = aievec.ext %v {index = 0 : i8} : vector<32xi16>, vector<16xi16>
    %13 = aievec.legacyshuffle %v {mode = 0 : i32} : vector<32xi16>, vector<32xi16>
    %14 = aievec.pack %v : vector<32xi16>, vector<32xi8>
    %15 = aievec.unpack %14 : vector<32xi8>, vector<32xi16>
    %16 = aievec.ups %v {shift = 0 : i8} : vector<32xi16>, vector<32xi32>
    %17 = aievec.srs %acc, %n : vector<32xi32>, i32, vector<32xi16>
    %18 = aievec.band %v, %v : vector<32xi16>, vector<32xi16>, vector<32xi16>
    %19 = aievec.bor %v, %v : vector<32xi16>, vector<32xi16>, vector<32xi16>
    %20 = aievec.bxor %v, %v : vector<32xi16>, vector<32xi16>, vector<32xi16>
    %21 = aievec.cmp %v, %v {pred = "sgt"} : vector<32xi16>, vector<32xi16>, ui32
    %22 = aievec.sel %v, %v, %mask : vector<32xi16>, vector<32xi16>, ui32, vector<32xi16>
    %23 = aievec.ext_elem %v, %n : vector<32xi16>, i32, i16
    %24 = aievec.mul_elem %v, %v : vector<32xi16>, vector<32xi16>, vector<32xi32>
    %25 = aievec.mac_elem %v, %v, %acc : vector<32xi16>, vector<32xi16>, vector<32xi32>
    %26 = aievec.mul_conv %v, %v {M = 16 : i32, N = 4 : i32} : vector<32xi16>, vector<32xi16>, vector<16xi64>
    %27 = aievec.fma_conv %v, %v, %26 {M = 16 : i32, N = 4 : i32} : vector<32xi16>, vector<32xi16>, vector<16xi64>
    %28 = aievec.shift %v, %v, %n {isAcc = false} : vector<32xi16>, vector<32xi16>, i32, vector<32xi16>
    %29 = aievec.shuffle %v [t16_8x4] : vector<32xi16>
    %30 = aievec.shuffle %v, %v [t16_2x32_lo] : vector<32xi16>
    %31 = aievec.concat %12, %12 : vector<16xi16>, vector<32xi16>
    return
  }
  func.func @multiply(%a: vector<4x8xi8>, %b: vector<8x8xi8>, %c: vector<4x8xi32>, %d: vector<8x8xi32>) {
    %0 = aievec.matmul %a, %b, %c : vector<4x8xi8>, vector<8x8xi8> into vector<4x8xi32>
    %1 = aievec.matmul_aie2p %b, %b, %d : vector<8x8xi8>, vector<8x8xi8> into vector<8x8xi32>
    return
  }
}
