import { type ClientAuth, ClientSecretBasic, ClientSecretPost } from "openid-client";

/** Sends an OAuth client's secret in the form if the issuer takes it there, and by HTTP Basic otherwise. */
export function clientSecretAuth(secret: string): ClientAuth {
  return (server, ...request) => {
    const inForm = server.token_endpoint_auth_methods_supported?.includes("client_secret_post");
    return (inForm ? ClientSecretPost : ClientSecretBasic)(secret)(server, ...request);
  };
}
