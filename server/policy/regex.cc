#include "server/policy/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <string>

#include "absl/strings/str_format.h"
#include "kernels/base/errors.h"

namespace quantd {
namespace {

// Machine code for larger programs costs more time and memory than a request should claim.
constexpr size_t kMaxJitBytes = 4096;
constexpr int kMaxHeapKib = 16 << 10;

struct Scratch {
  Scratch() {
    pcre2_set_match_limit(context.get(), Regex::kMaxSteps);
    pcre2_set_heap_limit(context.get(), kMaxHeapKib);
  }

  std::shared_ptr<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::shared_ptr<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

// PCRE2 takes no null pointer, even with a length of zero.
PCRE2_SPTR Units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

}  // namespace

absl::StatusOr<Regex> Regex::Compile(std::string_view expression) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  std::shared_ptr<pcre2_code> code(
      pcre2_compile(Units(expression), expression.size(),
                    PCRE2_ANCHORED | PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &offset,
                    nullptr),
      pcre2_code_free);
  if (code == nullptr) {
    std::array<char, 256> cause{};
    pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(cause.data()), cause.size());
    const std::string advice =
        expression.starts_with('*') ? "; did you mean " + Quote("re:." + std::string(expression)) + "?" : "";
    return Error(Reason::kInvalidPolicy, absl::StrFormat("bad regular expression %s: %s, at offset %d%s",
                                                         Quote(expression), cause.data(), offset, advice));
  }
  size_t bytes = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_SIZE, &bytes);
  // Where this fails, the interpreter runs.
  if (bytes <= kMaxJitBytes) pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  return Regex(std::move(code));
}

std::optional<bool> Regex::Matches(std::string_view name) const {
  thread_local const Scratch scratch;
  const auto match = [&](uint32_t options) {
    return pcre2_match(code_.get(), Units(name), name.size(), 0, options, scratch.data.get(),
                       scratch.context.get());
  };
  int result = match(0);
  if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = match(PCRE2_NO_JIT);
  if (result >= 0 || result == PCRE2_ERROR_NOMATCH) return result >= 0;
  return std::nullopt;
}

}  // namespace quantd
