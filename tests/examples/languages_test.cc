// The Go and Java examples, and the grpcurl commands of the docs, against a real server.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "absl/strings/str_replace.h"
#include "tests/client/checkpoints.h"
#include "tests/support/goldens.h"
#include "tests/support/process.h"

namespace quantd::test {
namespace {

using ::testing::HasSubstr;

constexpr size_t kDefaultMessageLimit = 4 << 20;

// Each of the tensor's `planes` equal pieces, `times` over.
std::string Repeat(const HostTensor& tensor, size_t planes, size_t times) {
  const std::string_view bytes(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  const size_t plane_bytes = bytes.size() / planes;
  std::string repeated;
  for (size_t i = 0; i < planes * times; ++i) repeated += bytes.substr(i / times * plane_bytes, plane_bytes);
  return repeated;
}

const QuantizeGolden& Golden(std::string_view name) {
  const std::vector<QuantizeGolden>& goldens = QuantizeGoldens();
  return goldens.at(std::ranges::find(goldens, name, &QuantizeGolden::name) - goldens.begin());
}

class ExampleTest : public testing::TestWithParam<std::string> {
 protected:
  Outcome Quantize(const std::string& preset, const HostTensor& input, size_t times) {
    WriteFile(folder_.path() / "in", Repeat(input, 1, times));
    return RunCommand({QUANTD_BUILD_DIR "/examples/" + GetParam(), server_.address(), preset,
                       std::to_string(input.shape[0] * times), std::to_string(input.shape[1]),
                       folder_.path() / "in", out_});
  }

  ServerProcess server_;
  TempDir folder_;
  std::filesystem::path out_ = folder_.path() / "out";
};

// Rows are quantized apart, so a golden's rows, repeated, must give its parts' rows, repeated.
TEST_P(ExampleTest, StreamsAGoldenBeyondTheMessageLimitBothWays) {
  for (const char* name : {"int8wo/plain/f32", "int4wo-128/plain/f32"}) {
    const QuantizeGolden& golden = Golden(name);
    const size_t times = (kDefaultMessageLimit / golden.parts.at("data").bytes.size()) + 1;
    const Outcome outcome = Quantize(golden.preset, golden.input, times);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    for (const auto& [part, expected] : golden.parts) {
      const size_t planes = part == "scale_and_zero" ? expected.shape[0] : 1;  // It is stored transposed.
      EXPECT_TRUE(ReadFile(out_ / part) == Repeat(expected, planes, times)) << name << " " << part;
    }
  }
}

TEST_P(ExampleTest, ReportsARefusalAndWritesNothing) {
  const Outcome outcome = Quantize("int8wo", MakeMatrix(DType::kF32, 2, std::array{1.0F, NAN}), 1);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("NON_FINITE_VALUE"));
  EXPECT_FALSE(std::filesystem::exists(out_));
}

INSTANTIATE_TEST_SUITE_P(Languages, ExampleTest, testing::Values("go", "java"),
                         [](const auto& info) { return info.param; });

// In the docs, the comment after each command is a piece of what it prints.
TEST(GrpcurlTest, TheDocumentedCommandsPrintWhatTheDocsSay) {
  const ServerProcess server;
  std::istringstream page(absl::StrReplaceAll(ReadFile(QUANTD_SOURCE_DIR "/docs/other-languages.md"),
                                              {{"\\\n", ""}, {"127.0.0.1:50051", server.address()}}));
  int commands = 0;
  for (std::string command, comment; std::getline(page, command);) {
    if (!command.starts_with("grpcurl ")) continue;
    ASSERT_THAT(command, HasSubstr(server.address()));
    ASSERT_TRUE(std::getline(page, comment) && comment.starts_with("# ")) << command;
    const Outcome outcome = RunCommand({"sh", "-c", command});
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr(comment.substr(2))) << command;
    ++commands;
  }
  EXPECT_GE(commands, 5);
}

}  // namespace
}  // namespace quantd::test
