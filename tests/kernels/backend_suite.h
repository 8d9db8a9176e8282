// The tests that every backend must pass. A test program instantiates them with its own backends.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace quantd::test {

struct BackendUnderTest {
  std::string name;
  // DEVICE_UNAVAILABLE skips the tests, visibly.
  std::function<absl::StatusOr<std::unique_ptr<Backend>>()> create;
};

class BackendSuite : public testing::TestWithParam<BackendUnderTest> {
 public:
  static std::string Name(const testing::TestParamInfo<BackendUnderTest>& info) { return info.param.name; }

 protected:
  void SetUp() override;

  Backend& backend() { return *backend_; }

 private:
  std::unique_ptr<Backend> backend_;
};

void ExpectTheGoldens(Backend& backend);

}  // namespace quantd::test
