#include "server/rpc/rpc_call.h"

#include "server/farm/farm_policy.h"
#include "server/rpc/authorization.h"

namespace kerntune {

std::string_view name_of(RpcCode code) {
  switch (code) {
    case RpcCode::ok: return "OK";
    case RpcCode::cancelled: return "CANCELLED";
    case RpcCode::invalid_argument: return "INVALID_ARGUMENT";
    case RpcCode::not_found: return "NOT_FOUND";
    case RpcCode::permission_denied: return "PERMISSION_DENIED";
    case RpcCode::resource_exhausted: return "RESOURCE_EXHAUSTED";
    case RpcCode::failed_precondition: return "FAILED_PRECONDITION";
    case RpcCode::unimplemented: return "UNIMPLEMENTED";
    case RpcCode::internal: return "INTERNAL";
    case RpcCode::unavailable: return "UNAVAILABLE";
    case RpcCode::unauthenticated: return "UNAUTHENTICATED";
  }
  return "UNKNOWN";
}

RpcStatus status_of(const std::exception_ptr& error) {
  if (!error) return {};
  try {
    std::rethrow_exception(error);
  } catch (const UnknownJobError& cause) {
    return {RpcCode::not_found, cause.what()};
  } catch (const InputError& cause) {
    return {RpcCode::invalid_argument, cause.what()};
  } catch (const QuotaError& cause) {
    return {RpcCode::resource_exhausted, cause.what()};
  } catch (const TokenError& cause) {
    return {RpcCode::unauthenticated, cause.what()};
  } catch (const PermissionError& cause) {
    return {RpcCode::permission_denied, cause.what()};
  } catch (const UnavailableError& cause) {
    return {RpcCode::unavailable, cause.what()};
  } catch (const Error& cause) {
    return {RpcCode::failed_precondition, cause.what()};
  } catch (const std::exception& cause) {
    return {RpcCode::internal, cause.what()};
  }
}

}  // namespace kerntune
