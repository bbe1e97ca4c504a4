#!/bin/sh
# Usage: make-certificates.sh [FOLDER]
# Makes an authority (ca.pem) and one certificate (cert.pem, key.pem) for scheduler, workers and clients.
set -eu
folder=${1:-$(dirname "$0")/certificates}
if [ -e "$folder/key.pem" ]; then
    echo "$folder already holds certificates; remove it to make new ones" >&2
    exit 2
fi
umask 077
mkdir -p "$folder"
cd "$folder"
# Without the authority's key, nobody can ever sign another certificate.
trap 'rm -f ca.key ca.srl request.pem openssl.cnf' EXIT
cat >openssl.cnf <<END
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[member]
basicConstraints = critical, CA:FALSE
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
authorityKeyIdentifier = keyid
END
for key in ca.key key.pem; do
    openssl ecparam -name prime256v1 -genkey -noout -out $key
done
openssl req -config openssl.cnf -x509 -extensions authority -key ca.key -subj /CN=physid-authority \
    -days 365 -out ca.pem
openssl req -config openssl.cnf -new -key key.pem -subj /CN=physid -out request.pem
openssl x509 -req -in request.pem -CA ca.pem -CAkey ca.key -CAserial ca.srl -CAcreateserial \
    -extfile openssl.cnf -extensions member -days 365 -out cert.pem
echo "Certificates for one year are in $PWD"
