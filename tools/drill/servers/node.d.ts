// What catalog.mjs uses of Node, so that checking it needs no packages.

declare module "node:crypto" {
  interface Hash {
    update(data: string): Hash;
    digest(encoding: "hex"): string;
  }
  export function createHash(algorithm: string): Hash;
}

declare module "node:http" {
  interface Response {
    writeHead(status: number, headers: Record<string, string>): Response;
    end(body: string): void;
  }
  export function createServer(
    options: { keepAliveTimeout: number },
    handle: (request: { url?: string }, response: Response) => void,
  ): { listen(port: number, host: string): void };
}

declare module "node:process" {
  export const argv: string[];
}
