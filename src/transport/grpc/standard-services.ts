import { type Metadata, ServerInterceptingCall, type ServerInterceptor } from "@grpc/grpc-js";
import { WardenError } from "../../core/errors.js";
import type { Identity } from "../../identity/identity.js";
import { grpcPeer } from "./internals.js";
import { grpcStatus } from "./status.js";

/**
 * Makes the health and reflection services require a token, or behind a sidecar its address. When TLS requires no client
 * certificate, they would otherwise be open to anyone.
 */
export function guardStandardServices(identity: Identity): ServerInterceptor {
  return ({ path }, call) => {
    if (!path.startsWith("/grpc.")) return call as ServerInterceptingCall;
    const onReceiveMetadata = async (metadata: Metadata, admit: (metadata: Metadata) => void): Promise<void> => {
      try {
        const [peer, header] = [grpcPeer(call, identity), (name: string): string => metadata.get(name).join()];
        if (identity.requires === "token") await identity.authenticate(peer, header("authorization"), { header });
        else identity.requireSidecar(peer);
        admit(metadata);
      } catch (error) {
        call.sendStatus(
          grpcStatus(error instanceof WardenError ? error : new WardenError("INTERNAL", "Internal error")),
        );
      }
    };
    return new ServerInterceptingCall(call, { start: (next) => next({ onReceiveMetadata }) });
  };
}
