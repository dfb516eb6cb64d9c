#include "tuner/search/boosted_trees.h"

#include <fmt/format.h>
#include <xgboost/c_api.h>

#include <cmath>
#include <numeric>

#include "tuner/base/error.h"

namespace kerntune {
namespace {

constexpr int kTrees = 20;
// Histograms pay for themselves above this.
constexpr size_t kMostExactRows = 150;

using Handle = std::unique_ptr<void, int (*)(void*)>;

void check(int status) {
  if (status != 0) throw Error(fmt::format("XGBoost failed: {}", XGBGetLastError()));
}

Handle matrix_of(const Rows& rows) {
  DMatrixHandle matrix = nullptr;
  check(XGDMatrixCreateFromMat_omp(rows.values.data(), rows.count, rows.width(), NAN, &matrix,
                                   /*nthread=*/1));
  return {matrix, XGDMatrixFree};
}

}  // namespace

BoostedTrees::BoostedTrees(const Rows& rows, std::span<const float> targets, uint64_t seed)
    : booster_(nullptr, XGBoosterFree) {
  const Handle matrix = matrix_of(rows);
  check(XGDMatrixSetFloatInfo(matrix.get(), "label", targets.data(), targets.size()));
  BoosterHandle booster = nullptr;
  DMatrixHandle training = matrix.get();
  check(XGBoosterCreate(&training, 1, &booster));
  booster_.reset(booster);

  const auto set = [&](const char* name, const auto& value) {
    check(XGBoosterSetParam(booster, name, fmt::to_string(value).c_str()));
  };
  // A second thread is slower on so few rows, and would disturb a kernel that is being timed.
  set("nthread", 1);
  set("verbosity", 0);
  set("seed", seed % INT32_MAX);
  set("base_score", std::reduce(targets.begin(), targets.end()) / std::ssize(targets));
  set("tree_method", rows.count > kMostExactRows ? "hist" : "exact");
  set("max_bin", 32);
  set("max_depth", 5);
  set("eta", 0.2);
  set("lambda", 0.5);
  set("subsample", 0.8);
  set("colsample_bytree", 0.5);
  for (int round = 0; round < kTrees; ++round) {
    check(XGBoosterUpdateOneIter(booster, round, training));
  }
}

std::vector<float> BoostedTrees::predict(const Rows& rows) const {
  if (rows.count == 0) return {};
  const std::string array =
      fmt::format(R"({{"data": [{}, true], "shape": [{}, {}], "typestr": "<f4", "version": 3}})",
                  reinterpret_cast<uintptr_t>(rows.values.data()), rows.count, rows.width());
  const char* options = R"({"type": 0, "training": false, "iteration_begin": 0,
      "iteration_end": 0, "strict_shape": false, "cache_id": 0, "missing": NaN})";
  const bst_ulong* shape = nullptr;
  bst_ulong rank = 0;
  const float* values = nullptr;
  check(XGBoosterPredictFromDense(booster_.get(), array.c_str(), options, nullptr, &shape, &rank,
                                  &values));
  return {values, values + rows.count};
}

}  // namespace kerntune
