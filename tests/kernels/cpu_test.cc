#include "tests/kernels/backend_suite.h"

namespace quantd::test {
namespace {

INSTANTIATE_TEST_SUITE_P(Reference, BackendSuite,
                         testing::Values(BackendUnderTest{"scalar", CreateReferenceBackend}),
                         BackendSuite::Name);

}  // namespace
}  // namespace quantd::test
