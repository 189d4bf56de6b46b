import { constants } from "node:crypto";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import type { ObservableResult } from "@opentelemetry/api";
import { unusableFile } from "../core/config/file-error.js";
import { watchFiles } from "../core/config/watch-files.js";
import { messageOf } from "../core/errors.js";
import { attribute } from "../telemetry/names.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import { expiryOf, type OwnCertificate, readOwnCertificate } from "./pem-file.js";
import type { TlsSettings } from "./settings.js";
import { Trust } from "./trust.js";

const dayMs = 86_400_000;

/**
 * Session tickets are off because a resumed session skips verification and loses the client's intermediate
 * certificates. Renegotiation is off because it could change the client's certificate on an open connection.
 */
const secureOptions = constants.SSL_OP_NO_TICKET | constants.SSL_OP_NO_RENEGOTIATION;

/**
 * Holds the server's certificate and the client CAs, and reloads them when their files change. The two are reloaded
 * separately, so that a broken server certificate does not delay a revocation.
 */
export class ServerTls {
  readonly #settings: TlsSettings | undefined;
  readonly #telemetry: Telemetry;
  readonly #listeners = new Set<(options: SecureContextOptions) => void>();
  readonly #stops: (() => void)[] = [];
  #own: OwnCertificate | undefined;
  #trust: Trust | undefined;

  /** Without settings, as behind a sidecar, it holds nothing. */
  constructor(settings: TlsSettings | undefined, telemetry: Telemetry) {
    this.#settings = settings;
    this.#telemetry = telemetry;
    try {
      if (settings) this.#start(settings);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Absent where no client CA is configured. */
  get trust(): Trust | undefined {
    return this.#trust;
  }

  /** Always returns every option, because `setSecureContext` resets the options that it is not given. */
  get options(): SecureContextOptions {
    return {
      cert: this.#own?.cert,
      key: this.#own?.key,
      ca: this.#trust?.cas.map(String) ?? [],
      // Node reads one list from each string.
      crl: this.#trust?.lists.map((list) => list.pem),
      minVersion: this.#settings?.minVersion,
      secureOptions,
    };
  }

  onChange(listener: (options: SecureContextOptions) => void): void {
    this.#listeners.add(listener);
  }

  close(): void {
    for (const stop of this.#stops.splice(0)) stop();
    this.#listeners.clear();
  }

  #start({ cert, key, clientCa, crl }: TlsSettings): void {
    this.#loadAndWatch([cert, key], () => {
      const own = readOwnCertificate(cert, key);
      requireAccepted(cert, own);
      this.#own = own;
    });
    if (clientCa) {
      const files = clientCa.map(({ file }) => file);
      this.#loadAndWatch(crl ? [...files, crl] : files, () => {
        const trust = new Trust(clientCa, crl);
        if (crl) requireAccepted(crl, { crl: trust.lists.map((list) => list.pem) });
        this.#trust = trust;
      });
    }
    const gauge = this.#telemetry.meter.createObservableGauge("warden.certificate.expiry", {
      unit: "d",
      description: "Days until the server's certificate, the first client CA or the first revocation list runs out",
    });
    const observe = (result: ObservableResult): void => this.#observeExpiry(result);
    gauge.addCallback(observe);
    this.#stops.push(() => gauge.removeCallback(observe));
  }

  /** Loads now, and again after each change. A change that fails leaves the last good files in force. */
  #loadAndWatch(files: string[], load: () => void): void {
    const { log, meter } = this.#telemetry;
    const reloads = meter.createCounter("warden.certificate.reloads", { description: "Changes to the TLS files" });
    const reload = (): void => {
      try {
        load();
        for (const listener of this.#listeners) listener(this.options);
        log.info({ files }, "TLS files reloaded");
        reloads.add(1, { [attribute.outcome]: "applied" });
      } catch (error) {
        log.error({ files, cause: messageOf(error) }, "TLS files not reloaded; the last good ones stay in force");
        reloads.add(1, { [attribute.outcome]: "refused" });
      }
    };
    this.#stops.push(watchFiles(files, reload));
    load();
  }

  #observeExpiry(result: ObservableResult): void {
    const expiries = {
      server: this.#own ? [this.#own.expiresAt] : [],
      client_ca: this.#trust?.cas.map(expiryOf) ?? [],
      crl: this.#trust?.lists.map((list) => list.expiresAt) ?? [],
    };
    for (const [kind, times] of Object.entries(expiries)) {
      const days = (Math.min(...times) - Date.now()) / dayMs;
      if (Number.isFinite(days)) result.observe(days, { [attribute.certificateKind]: kind });
    }
  }
}

/**
 * Throws at load time if OpenSSL would refuse the options, for example for a weak key. Otherwise grpc-js would drop
 * every new connection.
 */
function requireAccepted(file: string, options: SecureContextOptions): void {
  try {
    createSecureContext(options);
  } catch (error) {
    throw unusableFile(file, `cannot be used for TLS (${messageOf(error)})`);
  }
}
