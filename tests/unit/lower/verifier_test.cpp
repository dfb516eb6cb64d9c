#include "tests/catch.h"
#include "tests/unit/lower/small_nest.h"

namespace kerntune::testing {
namespace {

struct BrokenNest : SmallNest {
  BufferId sums = nest.add_buffer({"sums", Memory::registers, DType::f32, 8});

  std::string cpu(Block body, Tiles tiles = Tiles::rolled) {
    on_cpu(std::move(body));
    return verdict(tiles);
  }
  std::string gpu(Block body) {
    on_gpu(std::move(body));
    return verdict();
  }
};

TEST_CASE_METHOD(BrokenNest, "the verifier holds variables to their loops") {
  const Assign copy = write(i, read(i));
  CHECK(cpu({loop(i, {copy})}) == "valid");
  CHECK_THAT(cpu({loop(i, {copy}), copy}), has_text("outside its loop"));
  CHECK_THAT(cpu({loop(i, {loop(i, {copy})})}), has_text("bound twice"));
  CHECK_THAT(cpu({For{i, zero, exprs.integer(9), false, {copy}}}), has_text("variable's range"));
  CHECK_THAT(cpu({For{i, exprs.integer(-1), exprs.integer(8), false, {copy}}}),
             has_text("variable's range"));
  CHECK_THAT(cpu({For{i, zero, one, false, {copy}}}), has_text("not a scalar index"));
  CHECK_THAT(cpu({loop(exprs.scale(i, 2), {})}), has_text("not a variable"));
  CHECK(cpu({write(zero, exprs.fold(Op::add, i, one, read(i)))}) == "valid");
}

TEST_CASE_METHOD(BrokenNest, "the verifier holds a tile's loops to constants") {
  CHECK(cpu({loop(i, {}, true)}) == "valid");
  CHECK_THAT(cpu({loop(i, {}, true)}, Tiles::unrolled), has_text("left after unrolling"));
  CHECK_THAT(gpu({For{i, zero, block, true, {}}}), has_text("from 0 to a constant"));
}

TEST_CASE_METHOD(BrokenNest, "the verifier wants types to agree") {
  const Expr wide = exprs.real(1, DType::f64);
  CHECK_THAT(cpu({write(zero, wide)}), has_text("stored value does not have its buffer's type"));
  CHECK_THAT(cpu({write(zero, exprs.apply(Op::add, {wide, one}))}), has_text("their types"));
  CHECK_THAT(cpu({write(zero, exprs.apply(Op::where, {one, read(zero), one}))}),
             has_text("their types"));
  CHECK_THAT(cpu({write(zero, exprs.real(1, DType::f16))}), has_text("only stored"));
  CHECK_THAT(cpu({write(zero, exprs.load(in, DType::f16, zero, always))}),
             has_text("load does not have its buffer's type"));
  CHECK_THAT(cpu({write(one, one)}), has_text("not an i64"));
  CHECK_THAT(cpu({Assign{out, zero, one, one}}), has_text("mask is not a boolean"));
  CHECK_THAT(cpu({If{one, {}, {}}}), has_text("not a scalar boolean"));
}

TEST_CASE_METHOD(BrokenNest, "the verifier wants lanes to agree") {
  const Expr four = exprs.lane(4);
  const Expr eight = exprs.lane(8);
  CHECK(cpu({write(eight, exprs.apply(Op::add, {read(eight), one}))}) == "valid");
  CHECK_THAT(cpu({write(eight, exprs.apply(Op::add, {read(eight), read(four)}))}),
             has_text("differ in their lanes"));
  CHECK_THAT(cpu({write(zero, read(four))}), has_text("value does not have its index's lanes"));
  CHECK_THAT(cpu({Assign{out, eight, one, below(four, 2)}}),
             has_text("mask does not have its index's lanes"));
  CHECK_THAT(cpu({If{below(four, 2), {}, {}}}), has_text("not a scalar boolean"));
  CHECK_THAT(cpu({write(four, exprs.shuffle(read(four), read(four), {0, 1, 2, 8}))}),
             has_text("lane does not exist"));
  CHECK_THAT(gpu({write(zero, exprs.element(read(four), 4))}), has_text("lane does not exist"));
}

TEST_CASE_METHOD(BrokenNest, "the verifier guards buffers and registers") {
  const Assign clear{sums, i, one, always};
  CHECK(cpu({Allocate{sums, {loop(i, {clear}, true)}}}) == "valid");
  CHECK_THAT(cpu({loop(i, {clear}, true)}), has_text("outside their Allocate"));
  CHECK_THAT(cpu({Allocate{sums, {}}, write(zero, nest.load(sums, zero, always))}),
             has_text("outside their Allocate"));
  CHECK_THAT(cpu({Allocate{sums, {loop(i, {clear})}}}), has_text("not a constant"));
  CHECK_THAT(cpu({Allocate{sums, {Assign{sums, exprs.integer(8), one, always}}}}),
             has_text("register does not exist"));
  CHECK_THAT(cpu({Allocate{sums, {Assign{sums, exprs.lane(4), one, always}}}}),
             has_text("its registers' lanes"));
  CHECK_THAT(cpu({Allocate{sums, {Allocate{sums, {}}}}}), has_text("allocated twice"));
  CHECK_THAT(cpu({Allocate{out, {}}}), has_text("only registers"));
  CHECK_THAT(cpu({Assign{in, zero, one, always}}), has_text("read-only"));
  CHECK_THAT(cpu({Assign{-1, zero, one, always}}), has_text("buffer does not exist"));
  nest.buffers[sums].elements = 0;
  CHECK_THAT(cpu({}), has_text("buffer is empty"));
}

TEST_CASE_METHOD(BrokenNest, "the verifier keeps each device to its own nodes") {
  const Expr four = exprs.lane(4);
  CHECK_THAT(cpu({Instruction{Opcode::commit_copies}}), has_text("only for a GPU"));
  CHECK_THAT(cpu({write(zero, exprs.exchange(one, 1))}), has_text("only for a GPU"));
  CHECK_THAT(gpu({write(zero, exprs.reduce_lanes(Op::add, read(four), 4))}),
             has_text("only for a CPU"));
  CHECK_THAT(gpu({write(four, exprs.apply(Op::neg, {read(four)}))}), has_text("with a vector"));
  nest.launches[0].thread.reset();
  CHECK_THAT(verdict(), has_text("grid is for another kind of device"));

  const BufferId tile = nest.add_buffer({"tile", Memory::shared, DType::f32, 32});
  CHECK_THAT(cpu({}), has_text("memory is for another kind of device"));
  CHECK(gpu({Instruction{Opcode::copy_async, {{tile, thread}, {in, thread}}, always}}) == "valid");
  CHECK_THAT(gpu({Instruction{Opcode::copy_async, {{in, thread}, {tile, thread}}, always}}),
             has_text("wrong memory"));
  const Place sum{sums, zero};
  CHECK_THAT(gpu({Allocate{sums, {Instruction{Opcode::multiply_matrices, {sum, sum, sum}}}}}),
             has_text("has no unit"));
}

TEST_CASE_METHOD(BrokenNest, "the verifier wants a whole block to reach a barrier") {
  const Instruction barrier{Opcode::barrier};
  const auto hangs = has_text("not every thread reaches");
  CHECK(gpu({If{below(block, 2), {loop(i, {barrier})}, {}}}) == "valid");
  CHECK_THAT(gpu({If{below(thread, 2), {loop(i, {barrier})}, {}}}), hangs);
  CHECK_THAT(gpu({If{exprs.less(read(thread), one), {}, {barrier}}}), hangs);
  CHECK_THAT(gpu({For{i, zero, exprs.modulo(thread, 4), false, {barrier}}}), hangs);
  const Expr own = exprs.less(nest.load(sums, zero, always), one);
  CHECK_THAT(gpu({Allocate{sums, {If{own, {barrier}, {}}}}}), hangs);
  CHECK_THAT(gpu({If{below(thread, 2), {write(thread, exprs.exchange(one, 1))}, {}}}), hangs);
}

}  // namespace
}  // namespace kerntune::testing
