// The covariance is Matérn 3/2 with a weight for each feature, plus a linear and a constant term.
#include "tuner/search/gaussian_process.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <cmath>

namespace kerntune {
namespace {

using Matrix = Eigen::MatrixXf;
using Vector = Eigen::VectorXf;
using Array = Eigen::ArrayXf;

constexpr float kConstantVariance = 0.1;
constexpr float kTrendVariance = 0.1;
constexpr float kLeastNoise = 1e-4;

// Where learning starts, and how far it may stray.
constexpr float kUsualWeights = 2.5;  // Their sum.
constexpr float kUsualSignal = 0.06;
constexpr float kUsualNoise = 0.001;
constexpr float kVarianceOfLogs = 0.6;
constexpr int kSteps = 3;
constexpr float kFirstStep = 0.3;

// One column for each row.
Matrix columns_of(const Rows& rows) {
  return Eigen::Map<const Matrix>(rows.values.data(), rows.width(), rows.count);
}

struct Points {
  Matrix features;  // Weighted.
  Matrix trends;
};

// Times the square root of 3, between the columns of `a` and those of `b`.
Eigen::ArrayXXf distances(const Matrix& a, const Matrix& b) {
  Matrix squares = -2 * a.transpose() * b;
  squares.colwise() += a.colwise().squaredNorm().transpose();
  squares.rowwise() += b.colwise().squaredNorm();
  // The bounds keep the square root real and the exponential out of the slow subnormal numbers.
  return (3 * squares.array().max(1e-12F).min(100.0F)).sqrt();
}

}  // namespace

struct GaussianProcess::State {
  void start(Eigen::Index width) {
    if (usual.size() > 0) return;
    usual.setConstant(
        width + 2, std::log(kUsualWeights / static_cast<float>(std::max<Eigen::Index>(width, 1))));
    usual.tail(2) << std::log(kUsualSignal), std::log(kUsualNoise);
    logs = usual;
  }

  float signal() const { return std::exp(logs[logs.size() - 2]); }
  float noise() const { return std::exp(logs[logs.size() - 1]) + kLeastNoise; }

  Points points_of(const Inputs& inputs) const {
    const Vector scales = (logs.head(logs.size() - 2) / 2).exp();
    return {scales.asDiagonal() * columns_of(inputs.features), columns_of(inputs.trends)};
  }

  Matrix covariance(const Points& a, const Points& b) const {
    const Eigen::ArrayXXf apart = distances(a.features, b.features);
    Matrix result = signal() * (1 + apart) * (-apart).exp() + kConstantVariance;
    if (a.trends.rows() > 0) result += kTrendVariance * a.trends.transpose() * b.trends;
    return result;
  }

  Eigen::LLT<Matrix> factor(const Points& known) const {
    Matrix own = covariance(known, known);
    Eigen::LLT<Matrix> result;
    // Rounding can make equal rows look impossible, which more noise mends.
    for (int attempt = 0; attempt < 7; ++attempt) {
      own.diagonal().array() += noise() * std::pow(10.0F, static_cast<float>(attempt));
      if (result.compute(own).info() == Eigen::Success) break;
    }
    return result;
  }

  // Of the log of the targets' likelihood, with a normal prior around `usual`.
  Array gradient(const Inputs& inputs, const Vector& targets) const {
    const Points known = points_of(inputs);
    const Matrix inverse = factor(known).solve(Matrix::Identity(targets.size(), targets.size()));
    const Vector weights = inverse * targets;
    const Eigen::ArrayXXf surprise = (weights * weights.transpose() - inverse).array() / 2;
    const Eigen::ArrayXXf apart = distances(known.features, known.features);
    const Matrix slopes = surprise * signal() * (-apart).exp();
    const Matrix& x = known.features;
    Array result(logs.size());
    result << 3 * ((x * slopes).cwiseProduct(x).rowwise().sum() -
                   x.cwiseAbs2() * slopes.rowwise().sum())
                      .array(),
        (slopes.array() * (1 + apart)).sum(), surprise.matrix().trace() * (noise() - kLeastNoise);
    return result - (logs - usual) / kVarianceOfLogs;
  }

  // The logarithms of each feature's weight, of the signal's variance and of the noise's.
  Array logs;
  Array usual;

  Points asked;
  Vector means;
  Array variances;
  Matrix explained;  // For each asked row, a column of what known and expected rows say of it.
  std::vector<Vector> expected;
};

GaussianProcess::GaussianProcess() : state_(std::make_unique<State>()) {}
GaussianProcess::~GaussianProcess() = default;

// Steps follow the gradient's sign alone, which needs no learning rate.
void GaussianProcess::adapt(const Inputs& known, std::span<const float> targets) {
  State& s = *state_;
  s.start(known.features.width());
  Vector values = Eigen::Map<const Vector>(targets.data(), targets.size());
  values.array() -= values.mean();
  Array steps = Array::Constant(s.logs.size(), kFirstStep);
  Array last = Array::Zero(s.logs.size());
  for (int step = 0; step < kSteps; ++step) {
    const Array gradient = s.gradient(known, values);
    if (!gradient.allFinite()) return;
    steps = (gradient * last < 0).select(steps / 2, steps);
    last = gradient.sign();
    s.logs += steps * last;
  }
}

void GaussianProcess::predict(const Inputs& known, std::span<const float> targets,
                              const Inputs& asked) {
  State& s = *state_;
  s.start(known.features.width());
  const Points points = s.points_of(known);
  const Eigen::LLT<Matrix> factor = s.factor(points);
  Vector values = Eigen::Map<const Vector>(targets.data(), targets.size());
  const float mean = values.mean();
  values.array() -= mean;

  s.asked = s.points_of(asked);
  s.explained = factor.matrixL().solve(s.covariance(points, s.asked));
  s.means = (s.explained.transpose() * factor.matrixL().solve(values)).array() + mean;
  s.variances =
      s.signal() + kConstantVariance - s.explained.colwise().squaredNorm().transpose().array();
  if (s.asked.trends.rows() > 0) {
    s.variances += kTrendVariance * s.asked.trends.colwise().squaredNorm().transpose().array();
  }
  s.expected.clear();
}

float GaussianProcess::mean(size_t row) const { return state_->means[row]; }

float GaussianProcess::deviation(size_t row) const {
  return std::sqrt(std::max(0.0F, state_->variances[row]));
}

void GaussianProcess::expect(size_t row) {
  State& s = *state_;
  Vector shared = s.covariance(s.asked, {s.asked.features.col(row), s.asked.trends.col(row)}) -
                  s.explained.transpose() * s.explained.col(row);
  for (const Vector& earlier : s.expected) shared -= earlier * earlier[row];
  shared /= std::sqrt(std::max(0.0F, s.variances[row]) + s.noise());
  s.variances -= shared.array().square();
  s.expected.push_back(std::move(shared));
}

}  // namespace kerntune
