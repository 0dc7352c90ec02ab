# WordPress on Debian, with nginx, PHP and MariaDB:
#
#   drover apply 'web-*' deploy/examples/wordpress.yaml --verify-url 'http://{node}/' --verify-text 'Hello world!'
#
# Each node gets passwords of its own. To sign in at /wp-admin/ as `admin`:
#
#   drover secret reveal wordpress_admin --node web-01
version: 1
title: WordPress
generate: [wordpress_db, wordpress_admin, wordpress_salt]
steps:
  # Without `php` among them, apt would bring in Apache to run it.
  - package: [nginx, php-fpm, php, php-mysql, mariadb-server, wordpress]

  - service: mariadb
    action: start

  - database: wordpress
    user: wordpress
    password: "{{secret:wordpress_db}}"

  - write: /etc/wordpress/config-default.php
    mode: 0640
    group: www-data
    content: |
      <?php
      define('DB_NAME', 'wordpress');
      define('DB_USER', 'wordpress');
      define('DB_PASSWORD', '{{secret:wordpress_db}}');
      define('DB_HOST', 'localhost');
      define('SECRET_KEY', '{{secret:wordpress_salt}}');
      define('WP_CONTENT_DIR', '/var/lib/wordpress/wp-content');
      // It answers under any name. Before the site goes public, put its real address here.
      define('WP_HOME', 'http://' . $_SERVER['HTTP_HOST']);
      define('WP_SITEURL', WP_HOME);

  # Until WordPress has been set up, any visitor could claim it. So that comes before nginx serves it.
  - write: /etc/wordpress/set-up.php
    content: |
      <?php
      $_SERVER['HTTP_HOST'] = '{{node}}';
      define('WP_INSTALLING', true);
      require '/usr/share/wordpress/wp-load.php';
      require ABSPATH . 'wp-admin/includes/upgrade.php';
      add_filter('pre_wp_mail', '__return_true');
      if (!is_blog_installed()) {
          wp_install('WordPress on {{node}}', 'admin', 'admin@example.com', false, '', '{{secret:wordpress_admin}}');
      }

  - run: php /etc/wordpress/set-up.php && touch /var/lib/wordpress/set-up
    creates: /var/lib/wordpress/set-up
    # Its tables stay, since an undo drops no database that holds any.
    undo: rm -f /var/lib/wordpress/set-up

  - name: site
    write: /etc/nginx/sites-available/default
    content: |
      server {
          listen 80 default_server;
          listen [::]:80 default_server;
          root /usr/share/wordpress;
          index index.php;

          location / {
              try_files $uri $uri/ /index.php?$args;
          }

          location /wp-content/ {
              root /var/lib/wordpress;
          }

          location ~ \.php$ {
              include snippets/fastcgi-php.conf;
              fastcgi_pass unix:/run/php/php-fpm.sock;
          }
      }

  - service: nginx
    action: start

  - service: nginx
    action: reload
    if_changed: site
